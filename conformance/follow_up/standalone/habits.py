"""What a script's sub-env does beside returning values: quirks, and notes on its calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from vecspec.conformance.follow_up.standalone.failure import Failure
from vecspec.conformance.follow_up.standalone.plans import Plan, noted
from vecspec.spec.probes.counters import Quirk
from vecspec.spec.probes.gymnasium_env import DECLARED_LIMIT, LAG_SECONDS, STRAGGLE_SECONDS
from vecspec.spec.probes.layouts import LEAVES, Kind, fill, paired


class Habit(NamedTuple):
    """Lines for a reset, for a step, and for the body of the class."""

    reset: Sequence[str] = ()
    step: Sequence[str] = ()
    head: Sequence[str] = ()


def habits(failure: Failure, plan: Plan) -> Iterator[Habit]:
    program = failure.program
    slow = [row for row, probe in enumerate(program.probes) if Quirk.LAGS in probe.quirks]
    if slow or Quirk.STRAGGLES in program.quirks:
        late = f"time.sleep({LAG_SECONDS if slow else STRAGGLE_SECONDS})"
        lines = [f"if self.row in {slow or [0]}:", f"    {late}"] if program.width > 1 else [late]
        yield Habit(lines, lines)
    yield _note(failure, plan)
    if Quirk.CONSUMES_OPTIONS in program.quirks:
        yield Habit(reset=["consume(options)"])
    if Quirk.DECLARES_LIMIT in program.quirks:
        spec = f'gym.envs.registration.EnvSpec("SubEnv-v0", max_episode_steps={DECLARED_LIMIT})'
        limit = f"max_episode_steps = _max_episode_steps = {DECLARED_LIMIT}"
        yield Habit(head=[f"spec = {spec}", limit])
    if size := program.probes[0].reward_size:
        space = f"spaces.Box(-np.inf, np.inf, ({size},))"
        yield Habit(head=[f"reward_space, reward_dim = {space}, {size}"])


def _note(failure: Failure, plan: Plan) -> Habit:
    def note(text: str) -> str:
        return f"self.log.write_text({text})"

    layout = failure.program.probes[failure.row].action
    match noted(failure):
        case "seed":
            return Habit(reset=[note('f"reset with seed {seed}"')])
        case "seeded":
            return Habit(reset=[note('"reset with no seed" if seed is None else "seeded"')])
        case "options":
            kept = 'for key in sorted(options or {}) if key != "reset_mask"'
            return Habit([f"got = {{key: options[key] {kept}}}", note('f"reset with {got}"')])
        case "action":
            got = "np.asarray(action).tolist()" if isinstance(layout, str) else "plain(action)"
            return Habit(step=[note(f'f"stepped with {{{got}}}"')])
        case "dtype":
            leaves = paired(layout, fill(layout, 0))
            boxes = (path for path, name, _ in leaves if LEAVES[name].kind is Kind.BOX)
            names = ", ".join(f"np.asarray(action{path}).dtype.name" for path in boxes)
            return Habit(step=[f"dtypes = [{names}]", note('f"stepped with {dtypes}"')])
        case "kept":
            step = [
                'changed = [f"{was} is now {now!r}" for now, was in self.kept if repr(now) != was]',
                note('", ".join(changed) or "the actions that it kept are as it got them"'),
                "self.kept.append((action, repr(action)))",
            ]
            return Habit(["self.kept = []"], step)
        case "place":
            calls = ", call {self.calls}" * plan.whole
            place = [note(f'f"episode {{self.episode}}, step {{self.t}}{calls}"')]
            return Habit(place, place)
        case "generator":
            same = note('"the same generator" if self.np_random is self.last else "a new one"')
            lines = [same, "self.last = self.np_random"]
            return Habit(lines, lines, ["last = None"])
    return Habit()
