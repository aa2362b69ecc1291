"""What `nox -s mjlab` checks."""

from support.checks import scripts_show_their_faults, strictly
from support.examples import examples

test_mjlab = strictly("mjlab")
test_scripts = scripts_show_their_faults("mjlab")
test_examples = examples("mjlab")
