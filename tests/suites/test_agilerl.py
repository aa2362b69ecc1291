"""What `nox -s agilerl` checks."""

from support.checks import scripts_show_their_faults, strictly
from support.examples import examples

test_agilerl = strictly("agilerl", timeout=10)  # each hang costs the whole timeout
test_scripts = scripts_show_their_faults("agilerl")
test_examples = examples("agilerl")
