import pytest

from support.in_process import Surveyed

envs = pytest.importorskip("torchrl.envs")


class OnRows(Surveyed):
    takes = "td_env_fns"


def test_an_async_env_pool_is_recognised_and_judged_row_by_row():
    subject = OnRows(lambda td_env_fns: envs.AsyncEnvPool(td_env_fns, backend="threading"))
    assert (subject.traits.send, subject.traits.receive) == ("any", "at-least")
    for rule in ("history-equals-lockstep", "busy-row-is-refused", "timeout-loses-nothing"):
        assert subject.verdict(f"async/{rule}") == "pass"
