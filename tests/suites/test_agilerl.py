"""What `nox -s agilerl` checks."""

from support.checks import scripts_show_their_faults, strictly
from support.examples import examples

test_agilerl = strictly("agilerl")
test_scripts = scripts_show_their_faults("agilerl")
test_examples = examples("agilerl")
