"""Reports built by hand, for testing what is done with them."""

from vecspec.conformance.options import make_options
from vecspec.conformance.results import Result, SubjectReport
from vecspec.conformance.targets import Target
from vecspec.spec.bench import Profile
from vecspec.spec.verdicts import Finding, Verdict

MUST, SHOULD = "seeding/zero-is-a-seed", "seeding/unseeded-rows-differ"


def made_up(verdicts, name="subject", group="target", text="it broke", **options):
    def result(clause, verdict):
        if verdict == "fail":
            table = (("", "call"), ("1", text))
            return Result(clause, Verdict.FAIL, finding=Finding(clause, text, table, detail=text))
        return Result(clause, Verdict(verdict), "" if verdict == "pass" else text)

    results = [result(clause, verdict) for clause, verdict in verdicts.items()]
    return SubjectReport(Target(name, name, group), make_options(**options), Profile(), results)
