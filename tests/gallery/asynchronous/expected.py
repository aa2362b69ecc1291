"""The one clause that each broken pool fails."""

_BY_CLAUSE = {
    "history-equals-lockstep": (
        "AutoresetForgotten",
        "RewardsInRowOrder",
        "closed_autoreset_forgotten",
        "closed_without_lockstep_sorts_ids_alone",
    ),
    "one-result-for-each-request": ("IdsSorted", "IdsArePositions", "ReturnsAllThatIsReady"),
    "action-reaches-its-row": ("SendSortsIdsAlone",),
    "sent-action-is-copied": ("ActionIsAView",),
    "results-stay-as-returned": ("RewardsInOneBuffer",),
    "busy-row-is-refused": ("BusyRowQueued", "UnreadResultReplaced", "RefusalComesLate"),
    "bad-ids-are-refused": ("RepeatedIdTaken",),
    "hopeless-receive-raises": ("ReceiveReturnsFewer", "EmptyReceiveHangs"),
    "timeout-bounds-the-call": ("TimeoutOfZeroIsNone",),
    "timeout-loses-nothing": ("TimeoutDropsWhatWasReady",),
    "no-row-starves": ("LowestRowFirst",),
    "slow-row-holds-up-no-other": ("WaitsForEveryRow",),
    "reset-drains-or-is-refused": ("ResetKeepsOldResults", "closed_reset_keeps_old_results"),
    "error-reaches-the-caller": ("ErrorBecomesTruncation",),
    "error-names-its-row": ("ErrorHasNoId",),
    "close-works-with-results-unread": ("CloseRefusesWorkInFlight",),
}

EXPECTED = {
    f"gallery.asynchronous.broken:{name}": f"async/{clause}"
    for clause, names in _BY_CLAUSE.items()
    for name in names
}
