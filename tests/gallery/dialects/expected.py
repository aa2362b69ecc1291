"""The clause that each broken subject of these dialects must fail."""

_BY_MODULE = {
    "broken_games": {
        "MatchesAgentsByPosition": "nested-keys/agents-get-their-own-data",
        "SortsTheActions": "nested-keys/agents-get-their-own-data",
        "RestartsWhenOneAgentEnds": "nested-keys/agents-may-leave-and-return",
        "PaysTheAbsent": "nested-keys/agents-may-leave-and-return",
        "NeedsEveryAgent": "nested-keys/accepts-agents-that-leave",
    },
    "broken_simulators": {
        "PartialResetClearsEveryClock": "reset/mask-spares-other-rows",
        "FinalObservationIsCopiedLate": "reset/same-step-keeps-final-observation",
        "RewardIsBroadcast": "nested-keys/rewards-reach-their-row",
        "LimitSkipsTheAgents": "nested-keys/agents-end-with-their-row",
        "WorkerWritesToACopy": "nested-keys/observations-reach-their-row",
    },
    "broken_functional": {
        "CountsOnSelf": "ownership/same-arguments-same-result",
        "DrawsFromNumPy": "seeding/same-seed-same-trace",
        "WritesToItsState": "ownership/state-is-not-mutated",
        "CentresTheRewards": "heterogeneous/row-equals-the-single-env",
    },
}

EXPECTED = {
    f"gallery.dialects.{module}:{name}": clause
    for module, table in _BY_MODULE.items()
    for name, clause in table.items()
}
