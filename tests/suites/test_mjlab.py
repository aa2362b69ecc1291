"""What `nox -s mjlab` checks."""

from support.checks import scripts_show_their_faults, strictly

test_mjlab = strictly("mjlab")
test_scripts = scripts_show_their_faults("mjlab")
