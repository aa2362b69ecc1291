"""What `nox -s pufferlib` checks: PufferLib, and the Gymnasium 0.29 that it pins."""

import pytest

from support.checks import check, having, scripts_show_their_faults, strictly

test_pufferlib = strictly("pufferlib", timeout=10)
test_scripts = scripts_show_their_faults("pufferlib")


@pytest.mark.parametrize("target", ["gymnasium-sync", "gymnasium-async/same-step"])
def test_the_vector_envs_of_gymnasium_0_29_are_checked_as_same_step(target):
    results = check(target, "same-step", "declared-mode-is-real", "infos-reach-their-row")
    assert having("pass", results) == set(results)


def test_an_info_that_gymnasium_0_29_files_under_itself_fails_one_clause():
    results = check("gymnasium-sync", "infos-")
    assert "ownership/infos-survive-reuse" in having("fail", results)
    assert not having("error", results)
