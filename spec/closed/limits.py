"""The thresholds of the closed relations.

Each has its reason, and a subject of `tests/gallery/closed/` whose verdict changes when it moves.
"""

from __future__ import annotations

ROUNDING = 1e-4
"""The largest first difference between two runs that is put down to the order of additions: some
hundred float32 operations' worth. Pinned by `RoundingGrows`."""
GROWTH = 100
"""A difference below this multiple of those before it is rounding that has grown. A fault comes as
a jump. Pinned by `RoundingGrows`."""
SEED_SHARE = 0.2
"""Two instances whose starts lie apart by this share of what two seeds make have lost the seed.
Noise on the observation is smaller. Pinned by `IgnoresTheSeed`."""
TRAVEL_SHARE = 0.01
"""They must also lie apart by this share of what a row travels, since every seed may give one
start. Pinned by `IgnoresTheSeed`."""

UNLIKELY = 1e-6
"""The chance below which equal draws are no coincidence. A check makes under a hundred such tests.
Pinned by `WorkersOverlapTheirSeeds`."""
COINCIDENCE = 1e-4
"""The chance below which steps do not all land among the starts by themselves. It is higher, since
a run has few endings. Pinned by `RestartsAfterTheLimitThoughDisabled`."""
DISTINCT = 0.95
"""Starts are rich if this share of a row's samples differ, which allows one repeat in thirty.
Pinned by `ResetsInSilence`."""
RARE_MATCH = 1e-3
"""The chance that two rich starts match: one in about as many pairs as were sampled without a
match. Pinned by `WorkersOverlapTheirSeeds`."""
REDRAWN = 0.6
"""A start with over this share of its random numbers changed is another draw, and not the right
one with something left over. Pinned by `AutoresetSkipsADraw`."""

MARGIN = 0.25
"""The box of the starts is widened by this share of its size at each side, for the draws that the
samples missed. Pinned by `DeclaresTheWrongMode`."""
JITTER = 0.01
"""A clock's strides agree within this share, since float32 rounds a count that is divided by its
limit. Pinned by `MaskStopsTheShownClock`."""
USUALLY = 0.9
"""What happens this often is the rule, with room for a rare start or a step into a wall.
Pinned by `RemainderIsNeverStepped`."""
SELDOM = 0.2
"""What happens at most this often is the exception. Pinned by `DeclaresTheWrongMode`."""
FEW = 3
"""The least number of endings or resets that must all look wrong, since a task may do anything
once or twice. Pinned by `RestartZeroesTheReward`."""
ENOUGH = 8
"""The least number of steps or episodes from which a habit is learnt, such as a time limit, or
that rows always move. Pinned by `LastRowGetsNoAction`."""
MANY = 30
"""The least number of steps that show that something never happens in an ordinary one.
Pinned by `RestartZeroesTheReward`."""

HELD_STEPS = 210
"""An action is held down this long to reach a time limit. Those of toy tasks are at most 200.
Pinned by `TerminalLooksLikeTheStart`."""
LONG_STEPS = 1030
"""A run that has seen no time limit goes on this long. The usual longest one is 1,000.
Pinned by `ClockSurvivesAutoreset`."""
THREAD_SECONDS = 0.25
"""What a thread of the subject gets to finish a copy that it should have waited for.
Pinned by `ReturnsBeforeTheCopyIsDone`."""

JUMP = 2
"""A change of this many times what a number usually does in a step is no step of the dynamics.
Pinned by `FallsWithoutAFlag`."""
SEEDS = 14
"""The seeds under which a masked reset is tried under noise. One in five shows a spared row as the
odd one out by chance, and this many leave room for a miss. Pinned by `MaskCoolsEveryRow`."""
