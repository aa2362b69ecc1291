"""ownership: what instances, sub-envs and rollouts must not share."""

from __future__ import annotations

import copy
from contextlib import ExitStack, nullcontext
from typing import Any

from vecspec.spec.bench import Bench, Run
from vecspec.spec.clause import MUST, clause, closed, driven
from vecspec.spec.clauses import needs
from vecspec.spec.clauses.ownership.values import against_main
from vecspec.spec.clauses.witnesses import short_tour
from vecspec.spec.closed import generators, runs
from vecspec.spec.closed.dialect.repeating import tolerance
from vecspec.spec.closed.lab import Lab, Session
from vecspec.spec.probes.gymnasium_env import ProbeEnv
from vecspec.spec.probes.layouts import Layout, space_of
from vecspec.spec.program import Reset, Step, counters, program, steps
from vecspec.spec.teams.compare import first_divergence
from vecspec.spec.teams.drills import NEEDS, PLAIN, require_none, sound
from vecspec.spec.values import difference
from vecspec.spec.verdicts import Basis, Blocked, Divergence


def _require_as_alone(bench: Bench, run: Run, alone: Run, context: str) -> None:
    bench.lines, bench.required = run.lines, True
    for channel, found in run.judge.divergences.items():
        if channel not in alone.judge.divergences:
            bench.fail(f"{context}, at call {found.tick + 1}: {found.message}.")


@clause("ownership/instances-are-independent", MUST, needs=[needs.MANY_INSTANCES, needs.OWN_STATE])
class InstancesAreIndependent:
    """Two instances do not affect each other.

    Training and evaluation envs live side by side. State on the class, or a shared buffer with a
    fixed name, mixes them up.

    Example: The pending autoresets are kept on the class, so an ending in the evaluation env
    restarts a row in training.
    """

    @driven(Basis.MODEL)
    def check(bench: Bench) -> None:
        others = program(counters(3, 4, 2), Step(), Reset(seed=5), *steps(8))
        alone = [bench.run(witness) for witness in (short_tour(), others)]
        if not (alone[0] and alone[1] and alone[0].finished and alone[1].finished):
            raise Blocked
        ours, theirs = alone[0].program(), alone[1].program()
        with bench.open(ours.probes) as first:
            bench.play(first, ours.calls[0])
            with bench.open(theirs.probes) as second:
                for our_call, their_call in zip(ours.calls[1:-1], theirs.calls, strict=False):
                    bench.play(second, their_call)
                    bench.play(first, our_call)
            bench.play(first, *ours.calls[len(first.records) :])
            first.check_kept(first.records)
            for run, control in ((first, alone[0]), (second, alone[1])):
                context = "With a second instance in use between the calls"
                _require_as_alone(bench, run, control, context)

    @driven(Basis.MODEL, edition=2)
    def among_several(bench: Bench) -> None:
        """Two buffers may be handed out in turn, or a place be counted off among the open ones."""
        alone = bench.run(program(counters(2, 3, (1, 4)), *steps(3), Reset(rows=(1,)), *steps(5)))
        if not (alone and alone.finished):
            raise Blocked
        calls, every, live = alone.program().calls, list[Run](), list[Run]()
        with ExitStack() as stack:
            for number in range(4):
                if number == 3:
                    oldest = live.pop(0)
                    oldest.attempt("close", oldest.close)
                every.append(stack.enter_context(bench.open(alone.probes)))
                live.append(every[-1])
                bench.play(every[-1], Reset(seed=20 * (number + 1)))
                for run in live * (len(calls) if number == 3 else 2):
                    bench.play(run, *calls[len(run.records) :][:1])
            for number, run in enumerate(every, 1):
                if run in live:
                    run.check_kept(run.records)
                _require_as_alone(bench, run, alone, f"In instance {number} of 4 in use together")

    @closed(Basis.EXACT, needs.CLOSED)
    def second_instance_changes_nothing(lab: Lab) -> Divergence | None:
        tolerance(lab)
        script = runs.opening(lab)[:60]
        theirs = [Reset(lab.seed + 1000), *runs.varied(lab, script)[1:]]

        # That both draw from the global generators is another clause's matter.
        aside = generators.set_aside if lab.edition >= 2 else nullcontext

        def drive(session: Session) -> None:
            session.do(script[0])
            with ExitStack() as stack:
                with aside():
                    second = stack.enter_context(lab.another())
                for tick, call in enumerate(script[1:]):
                    ended = tick and second.recording.frames[-1].ended
                    with aside():
                        second.do(Reset() if lab.stops and ended else theirs[tick])
                    session.do(call)
                    if tick == len(script) - 4:
                        break
            for call in script[len(session.recording.frames) :]:
                session.do(call)

        run = lab.record("beside another", drive)
        context = "with a second instance in use between the calls"
        if run.error:
            return run.divergence(len(run.frames) - 1, None, f"{context}, {run.error.message[:-1]}")
        return against_main(lab, run, context)


@clause("ownership/sub-env-metadata-is-not-mutated", MUST, needs=[needs.GYMNASIUM_ROWS])
class SubEnvMetadataIsNotMutated:
    """A subject does not write to the metadata of its sub-envs.

    That dict belongs to their class. An autoreset mode that is written there changes what every
    other batch of the same env declares.

    Example: The constructor takes the first sub-env's `metadata` for its own, and writes
    `autoreset_mode` into it.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        before = copy.deepcopy(ProbeEnv.metadata)
        with bench.open(counters(3, 3)) as run:
            bench.play(run, Reset(seed=11), Step())
            bench.require_no(
                difference(before, ProbeEnv.metadata), "The sub-envs' metadata changed"
            )


class _SpaceAuditor(ProbeEnv):
    def step(self, action: Any) -> Any:
        given = {"observation": self.probe.observation, "action": self.probe.action}
        for name, layout in given.items():
            space, new = getattr(self, f"{name}_space"), space_of(layout)
            intact = space == new and repr(space) == repr(new)
            self.record("intact" if intact else f"its {name} space is now {space}, not {new}")
        return super().step(action)


@clause("ownership/sub-env-spaces-are-not-mutated", MUST, needs=[needs.GYMNASIUM_ROWS])
class SubEnvSpacesAreNotMutated:
    """A subject does not write to the spaces of its sub-envs.

    Sub-envs clip and sample by their spaces, which are often shared by the whole class.

    Example: A wrapper widens `observation_space.high` in place, and the sub-envs' own bounds change
    with it.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        nested: Layout = {"b": "tight", "a": "discrete-start"}
        for probes in (counters(3, 3), counters(3, 3, observation=nested, action=nested)):
            if bench.judge(program(probes, Step())):
                with bench.open(probes, _SpaceAuditor) as run:
                    bench.play(run, Reset(seed=11))
                    run.attempt("step", lambda: run.subject.step(run.actions()))
                    for event, _, state in run.entries():
                        if event not in ("step", "reset", "close"):
                            bench.require(event == "intact", f"Row {state.row} says that {event}.")


@clause("ownership/rollouts-stay-put", MUST, needs=[*NEEDS, needs.OWNED_RESULTS])
class RolloutsStayPut:
    """A later rollout does not change one that was returned before.

    If both are written into one buffer, a list of rollouts holds the last one many times.

    Example: The caller keeps one rollout and collects another. The first now equals the second.
    """

    @driven(Basis.SINGLE_RUN)
    def check(bench: Bench) -> None:
        from vecspec.spec.probes.tensordict.leaves import by_row

        with sound(bench, PLAIN) as run:
            for stop in (False, True):
                kept = run.rollout(4, stop=stop).data
                before = by_row(kept)
                run.rollout(4, stop=stop)
                found = first_divergence(before, by_row(kept), "the rollout before it")
                require_none(bench, found, "After the last call")
