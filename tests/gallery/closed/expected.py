"""The clauses that each broken closed simulator must fail, and the simulators that are right."""

_RESETS = {
    "StaleReward": "reset/next-step-pays-nothing",
    "StaleFlag": "reset/next-step-clears-flags",
    "HeatSurvivesAutoreset": "reset/nothing-leaks-into-next-episode",
    "ClockSurvivesAutoreset": "reset/nothing-leaks-into-next-episode",
    "SpeedSurvivesAutoreset": "reset/same-step-restarts-row",
    "RestartTakesAStep": "reset/next-step-restarts-row",
    "TruncationDoesNotRestart": "reset/either-flag-ends-episode",
    "ResetsInSilence": "reset/episode-ends-when-row-says",
    "FinalObservationIsTheNextFirst": "reset/same-step-keeps-final-observation",
    "FinalObservationIsOneStepOld": "reset/same-step-keeps-final-observation",
    "FinalMaskIsNeverCleared": "reset/final-data-only-for-ended-rows",
    "RestartZeroesTheReward": "reset/ending-step-keeps-reward",
    "EndingStepShowsTheNextStart": "reset/ending-step-returns-final-observation",
    "DeclaresTheWrongMode": "reset/declared-mode-is-real",
    "WritesItsModeToTheClass": "reset/declared-mode-is-not-shared",
    "RestartsAtTheLimitThoughDisabled": "reset/disabled-never-restarts",
    "RestartsAfterTheLimitThoughDisabled": "reset/disabled-never-restarts",
    "RareStateSurvivesAutoreset": "reset/nothing-leaks-into-next-episode",
    "ResetKeepsThePendingAutoreset": "reset/full-reset-cancels-autoreset",
    "ResetSkipsTheLastRow": "reset/full-reset-restarts-every-row",
    "IgnoresTheMask": "reset/mask-is-honoured-or-refused",
    "MaskedResetHangs": "reset/mask-restarts-chosen-rows",
    "MaskKeepsTheClock": "reset/mask-restarts-chosen-rows",
    "MaskClearsEveryClock": "reset/mask-spares-other-rows",
    "MaskStopsTheShownClock": "reset/mask-spares-other-rows",
    "MaskKeepsThePendingAutoreset": "reset/mask-cancels-autoreset",
    "MaskCancelsEveryAutoreset": "reset/mask-keeps-pending-autoreset",
    "MaskBlanksTheOtherRows": "reset/mask-keeps-last-observation",
    "FullMaskDoesNothing": "reset/full-mask-equals-full-reset",
    "RefusesAnEmptyMask": "reset/empty-mask-is-accepted",
}
_ROWS = {
    "WorkersOverlapTheirSeeds": "seeding/rows-get-distinct-streams",
    "IgnoresTheSeed": "seeding/same-seed-same-trace",
    "SeedsOnlyOnce": "seeding/same-seed-same-trace",
    "SeedIsAConstant": "seeding/seed-reaches-rows-by-the-rule",
    "ZeroIsNoSeed": "seeding/zero-is-a-seed",
    "ListGivesItsFirstSeed": "seeding/list-seeds-each-row",
    "MaskCountsItsSeedsOff": "seeding/masked-reset-seeds-by-row",
    "AutoresetReplaysTheSeed": "seeding/autoreset-continues-the-stream",
    "AutoresetTakesNewEntropy": "seeding/autoreset-continues-the-stream",
    "UnseededResetTakesNewEntropy": "seeding/unseeded-reset-continues-the-stream",
    "UnseededRowsShareADefault": "seeding/unseeded-rows-differ",
    "SeedsTheGlobalGenerator": "seeding/global-generators-are-left-alone",
    "NoiseFromTheGlobalGenerator": "seeding/global-generators-are-left-alone",
    "NoiseFromAnUnseededGenerator": "seeding/noise-follows-the-seed",
    "EachEpisodeTakesTheNextSeed": "seeding/unseeded-reset-continues-the-stream",
    "RowsThatRestartTogetherShareADraw": "seeding/autoreset-continues-the-stream",
    "LastRowKeepsItsHeat": "heterogeneous/row-ignores-its-neighbours",
    "NormOverTheBatch": "heterogeneous/row-ignores-its-neighbours",
    "OneEndingClearsEveryClock": "heterogeneous/rows-keep-their-own-schedule",
    "LastRowGetsNoAction": "nested-keys/actions-reach-their-row",
    "ActsOnTheNeighbour": "nested-keys/actions-reach-their-row",
    "PaysTheNeighbour": "nested-keys/rewards-reach-their-row",
    "AutoresetSkipsADraw": "seeding/autoreset-continues-the-stream",
    "RemainderIsNeverStepped": "reset/step-advances-each-row-once",
    "NeedsSeveralRows": "heterogeneous/any-width-is-accepted",
    "TimeLimitIsReportedAsTermination": "heterogeneous/row-equals-the-single-env",
}
_VALUES = {
    "ReturnsDoubles": "nested-keys/outputs-lie-in-declared-spaces",
    "DeclaresTheSingleSpaceForTheBatch": "nested-keys/batched-spaces-match-single-spaces",
    "RewardsInAColumn": "nested-keys/rewards-reach-their-row",
    "IntegerFlags": "nested-keys/flags-are-boolean",
    "InfosInWorkerOrder": "nested-keys/infos-reach-their-row",
    "ReturnRunsOn": "nested-keys/episode-statistics-agree",
    "UpdatesOneInfoDict": "nested-keys/infos-do-not-outlive-their-step",
    "MaskClearsEveryReturn": "nested-keys/episode-statistics-survive-a-mask",
    "DoneLacksTruncation": "reset/done-is-the-union",
    "ReusesItsRewardBuffer": "ownership/returned-values-stay-put",
    "KeepsTheReturnedFlags": "ownership/writing-to-results-is-harmless",
    "ClipsActionsInPlace": "ownership/actions-are-not-mutated",
    "PopsTheMask": "ownership/reset-arguments-are-not-mutated",
    "StreamsOnTheClass": "ownership/instances-are-independent",
    "DropsExtraActions": "lifecycle/wrong-length-is-refused",
    "BroadcastsOneAction": "lifecycle/one-action-is-not-broadcast",
    "CountsTheRefusedStep": "lifecycle/refused-step-advances-no-row",
    "TakesAnyLength": (
        "lifecycle/wrong-length-mask-is-refused",
        "lifecycle/wrong-length-seeds-are-refused",
    ),
    "HasNoGuards": (
        "lifecycle/step-before-reset-is-refused",
        "lifecycle/use-after-close-is-refused",
    ),
    "CloseRaises": "lifecycle/close-reaches-every-row",
    "ClosesOnlyOnce": "lifecycle/close-may-be-repeated",
    "LeavesAProcessRunning": "lifecycle/close-leaves-no-process",
}
_ROBOTS = {
    "LastActionSurvives": "reset/same-step-restarts-row",
    "HiddenHeatSurvives": "reset/nothing-leaks-into-next-episode",
    "CommandIsNotDrawnAgain": "reset/same-step-restarts-row",
    "ClockOutlivesAFall": "reset/nothing-leaks-into-next-episode",
    "RewardComesAfterTheRestart": "reset/ending-step-keeps-reward",
    "FinalSensorsAreReadLate": "reset/same-step-keeps-final-observation",
    "OneEndingDrawsEveryCommand": "heterogeneous/rows-keep-their-own-schedule",
    "OneEndingRewindsEveryClock": "heterogeneous/rows-keep-their-own-schedule",
    "OthersWaitForARestart": "reset/step-advances-each-row-once",
    "FallsWithoutAFlag": "reset/episode-ends-when-row-says",
    "FallClearsItsFlag": "reset/episode-ends-when-row-says",
    "LimitHasNoFlag": "reset/episode-ends-when-row-says",
    "MaskCoolsEveryRow": "reset/mask-spares-other-rows",
    "MaskKeepsTheHeat": "reset/mask-restarts-chosen-rows",
    "ResetOnlyReadsTheSensors": "reset/full-reset-restarts-every-row",
    "ResetWithoutASeedKeepsTheHeat": "reset/full-reset-restarts-every-row",
    "HasACurriculum": "reset/nothing-is-carried-over",
    "LimitTerminates": "reset/time-limit-is-a-truncation",
    "DeclaredLimitTerminates": "reset/time-limit-is-a-truncation",
    "OneFlagTwice": "reset/flags-are-not-one-flag-twice",
    "StaleTimeOuts": "reset/time-out-comes-with-done",
    "StartsAreDrawnOnce": "seeding/episodes-begin-differently",
    "KeepsItsFirstState": "seeding/episodes-begin-differently",
    "ConstructorDropsItsSeed": "seeding/same-seed-same-trace",
    "SeedsOnlyTheGlobalGenerator": "seeding/same-seed-same-trace",
    "LivesOnTheGlobalGenerator": "seeding/global-generators-are-left-alone",
    "TotalsCrossTimeLimits": "nested-keys/totals-restart-with-the-episode",
}
_ROVERS = {
    "OneEndingRestsEveryRow": "heterogeneous/rows-keep-their-own-schedule",
    "GripIsNotDrawnAgain": "reset/nothing-leaks-into-next-episode",
    "ClockCountsSubsteps": "reset/declared-limit-is-real",
    "ClockStandsStill": "reset/declared-limit-is-real",
    "PhysicsIsNeverStepped": "reset/step-advances-each-row-once",
    "TimeOutsAreTheFalls": "reset/time-limit-is-a-truncation",
    "LeavesOutTheTimeOuts": "reset/time-limit-is-a-truncation",
    "SeedingSlips": "seeding/seed-is-accepted",
    "ClockIsNeverCleared": "reset/nothing-leaks-into-next-episode",
    "FatigueIsNeverCleared": "reset/nothing-leaks-into-next-episode",
    "AnyEndingDrawsEveryCommand": "heterogeneous/rows-keep-their-own-schedule",
}
_TENSORS = {
    "RewardsOnAnotherDevice": "device/results-are-on-the-batch-device",
    "ReturnsBeforeTheCopyIsDone": "device/transfers-complete-before-use",
}
_WRAPPERS = {
    "FinalObservationIsNotNormalised": "reset/same-step-keeps-final-observation",
    "FinalObservationIsNotScaled": "reset/same-step-keeps-final-observation",
}

EXPECTED = {
    f"gallery.closed.{module}:{name}": clauses
    for module, table in {
        "broken_resets": _RESETS,
        "broken_rows": _ROWS,
        "broken_values": _VALUES,
        "broken_robots": _ROBOTS,
        "broken_rovers": _ROVERS,
        "tensors": _TENSORS,
        "wrappers": _WRAPPERS,
    }.items()
    for name, clauses in table.items()
}

OPTIONS = {
    "gallery.closed.broken_resets:MaskedResetHangs": {"timeout": 3},
    "gallery.closed.broken_rows:TimeLimitIsReportedAsTermination": {
        "against": "gallery.closed.sim:SinglePuck"
    },
}
"""What a subject needs beyond the default options."""


ISOLATED = ("Hangs", "LeavesAProcess", "OneInEachProcess")
"""These cannot be checked in the test's own process."""


def named(target):
    ids = EXPECTED[target]
    return {ids} if isinstance(ids, str) else set(ids)


def short(target):
    return target.partition(":")[2]
