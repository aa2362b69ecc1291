"""The clause that each broken TensorDict subject fails."""


def _in(module, table):
    return {f"gallery.tensordict.broken_{module}:{name}": clause for name, clause in table.items()}


ON_CPU = {
    **_in(
        "resets",
        {
            "StepRestartsToo": "reset/step-and-maybe-reset-equals-its-parts",
            "StateKeepsTruncated": "reset/restarted-row-has-no-flag-set",
            "ResetOverwritesSharedObservation": "reset/transition-survives-later-resets",
            "ReturnsNestedMasks": "reset/masks-are-consumed",
            "NestedMaskWins": "reset/root-mask-overrides-nested-masks",
            "RowsAreNotGivenTheMasks": "reset/nested-masks-restart-their-part",
            "MissingSiblingMaskMeansNone": "reset/partial-sibling-masks-are-refused",
            "NestedFlagRestartsLiveRow": "reset/root-flag-decides-alone",
            "OnlyFirstDoneGroupIsWatched": "reset/nested-flag-triggers-reset",
            "NestedResetRenewsOnlyItsGroup": "reset/nested-reset-renews-outer-entries",
            "DoneIsNotDerived": "reset/terminated-alone-ends-episode",
            "EmptyMaskRaises": "reset/empty-mask-is-accepted",
            "RolloutIsTimeFirst": "reset/rollout-is-batch-by-time",
            "RolloutStopsOnlyAtTermination": "reset/rollout-stops-at-first-done",
            "RolloutLosesFinalObservations": "reset/rollout-runs-through-resets",
            "RolloutStartsFromFinalObservations": "reset/rollout-steps-are-chained",
            "LongRolloutRestartsEachChunk": "reset/rollout-runs-through-resets",
            "RolloutsShareOneBuffer": "ownership/rollouts-stay-put",
            "RolloutRepeatsTheSeed": "seeding/rollout-continues-the-stream",
            "RolloutRestartsRowsTogether": "heterogeneous/rollout-keeps-each-schedule",
        },
    ),
    **_in(
        "keys",
        {
            "NestedRewardIsShared": "nested-keys/roles-may-live-under-any-key",
            "RolloutFlattensGroups": "nested-keys/groups-keep-their-batch-size",
            "RewardGroupIsLeftAtTheRoot": "nested-keys/no-stray-group-appears",
            "OneElementRestartsItsRow": "nested-keys/batched-rows-keep-their-dimensions",
            "TakesTheMaximumOfNoFlags": "nested-keys/accepts-rows-with-an-empty-batch",
            "RecurrentStateIsNotPromoted": "nested-keys/recurrent-state-survives-the-step",
            "ResetKeepsNestedRecurrentState": "nested-keys/reset-zeroes-recurrent-state",
            "TruncationKeepsRecurrentState": "nested-keys/reset-zeroes-recurrent-state",
            "StateHoldsOnlyDeclaredKeys": "nested-keys/extra-root-keys-pass-through",
            "RolloutKeepsOnlySharedKeys": "heterogeneous/unlike-groups-are-kept-exactly",
            "LockIsAPlainAttribute": "heterogeneous/batch-lock-is-read-only",
            "ClaimsToBeUnlocked": "heterogeneous/stateful-batch-is-locked",
            "BroadcastsOneRow": "heterogeneous/stateful-batch-is-locked",
            "model_mixes_up_rewards": "heterogeneous/stateless-env-takes-any-batch-size",
            "transform_is_always_locked": "heterogeneous/transform-inherits-the-batch-lock",
            "StateDictLoadsRowsSortedAsText": "lifecycle/state-dict-round-trips",
            "LoadKeepsTheLastObservations": "lifecycle/state-dict-round-trips",
            "StateDictLoadsFirstRowIntoAll": "lifecycle/state-dict-round-trips",
        },
    ),
    **_in(
        "devices",
        {
            "FinalFlagStaysOnTheHost": "device/results-are-on-the-batch-device",
            "DefaultsToTheCpu": "device/default-is-the-rows-device",
            "MixedRowsGetTheLastDevice": "device/mixed-rows-need-a-batch-device",
            "RowsGetActionsOnTheBatchDevice": "device/actions-arrive-on-the-rows-device",
        },
    ),
}

# These clauses need CUDA. Their logic is shown to fail on a simulated GPU, outside any report.
ON_SIMULATED_GPU = _in(
    "devices",
    {
        "PacksLeavesAsFloat32": "device/transfers-keep-values",
        "ReadsTheActionEarly": "device/transfers-complete-before-use",
        "ReadsARowEarly": "device/transfers-complete-before-use",
        "ReusesItsBufferEarly": "device/transfers-complete-before-use",
        "ReturnsToTheHostEarly": "device/transfers-complete-before-use",
    },
)

EXPECTED = ON_CPU | ON_SIMULATED_GPU
