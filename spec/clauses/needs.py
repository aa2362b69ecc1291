"""The traits that clauses need."""

from vecspec.spec.clause import Need
from vecspec.spec.probes.layouts import Kind
from vecspec.spec.traits import Autoreset, Flags, Rows, Seeding, Send

NEXT_STEP = Need("next-step autoreset", lambda t: t.autoreset is Autoreset.NEXT_STEP)
SAME_STEP = Need("same-step autoreset", lambda t: t.autoreset is Autoreset.SAME_STEP)
DISABLED = Need("disabled autoreset", lambda t: t.autoreset is Autoreset.DISABLED)
AUTORESET = Need("autoreset", lambda t: t.restarts)
WAITS_AFTER_END = Need(
    "next-step or disabled autoreset", lambda t: t.autoreset is not Autoreset.SAME_STEP
)
FINAL_OBSERVATION = Need("final observations", lambda t: t.final_observation)
PARTIAL_RESET = Need("partial reset", lambda t: t.partial_reset and not t.functional)
OPTIONS = Need("reset options", lambda t: t.options)
SEEDS = Need("a seed at reset", lambda t: t.seeding is not Seeding.NONE)
SEEDED_PROBES = Need("a seed at reset", lambda t: t.closed or SEEDS.met(t))
ROW_STREAMS = Need("a stream for each row", lambda t: t.seeding is not Seeding.SHARED, True)
SEED_LIST = Need("a list of seeds", lambda t: t.seed_list)
SEEDED_MASK = Need("seeding as part of reset", lambda t: not t.separate_seeding)
BOTH_FLAGS = Need("two independent flags", lambda t: t.flags in (Flags.TWO, Flags.THREE))
DONE_AND_FLAGS = Need("a done flag beside the other two", lambda t: t.flags is Flags.THREE)
BOOLEAN_FLAGS = Need("boolean flags", lambda t: not t.integer_flags)
INFOS = Need("infos", lambda t: t.infos)
STATISTICS = Need("episode statistics", lambda t: t.episode_statistics)
TEXT = Need("Text spaces", lambda t: t.text)
OWNED_RESULTS = Need(
    "results that it does not lend", lambda t: not (t.lends_buffers or t.functional)
)
MANY_INSTANCES = Need("several instances in a process", lambda t: not t.single_instance)
OWN_STATE = Need("a subject that holds its own state", lambda t: not t.functional)
FUNCTIONAL = Need("a JAX env", lambda t: t.functional)
NEW_INSTANCES = Need("a new instance for each run", lambda t: not t.reuse_instance)
GAMES = Need("PettingZoo games as sub-envs", lambda t: t.rows is Rows.PETTINGZOO)
UNLIKE_ROWS = Need("rows that may differ in their spaces", lambda t: not t.alike_rows)
FIRST_RESET = Need("rows that wait for a first reset", lambda t: not t.resets_when_built)
TENSORDICT = Need("TensorDict", lambda t: t.tensordict, True)
GYMNASIUM_ROWS = Need("Gymnasium sub-envs", lambda t: t.rows is not Rows.TENSORDICT, True)
WRAPPED_ROWS = Need("Gymnasium sub-envs", lambda t: t.rows in (Rows.GYMNASIUM, Rows.BOTH))
TIME_LIMIT = Need("the trait time_limit", lambda t: t.time_limit)
CLOSED = Need("a closed subject", lambda t: t.closed)  # in a wrapper, the probes have judged it
PROBES = Need("a subject that takes probes", lambda t: not t.closed)
SEND_BY_ID = Need("a send that takes ids", lambda t: t.send is Send.ANY)
SOME_ROWS = Need("a receive of only some rows", lambda t: t.send is not Send.ALL)
TIMEOUT = Need("a receive with a timeout", lambda t: t.receive_timeout)
TENSORS = Need("torch tensors", lambda t: t.tensors)
NO_WRAPPER = Need("a subject that is no wrapper", lambda t: not t.wrapper)
CHANGED_OBSERVATIONS = Need("changed observations", lambda t: t.changes_observations)
SAME_OBSERVATIONS = Need("unchanged observations", lambda t: not t.changes_observations, True)
SAME_REWARDS = Need("unchanged rewards", lambda t: not t.changes_rewards, True)
SAME_ACTIONS = Need("unchanged actions", lambda t: not t.changes_actions, True)


def accepts(kind: Kind) -> Need:
    return Need(f"{kind} spaces", lambda traits: kind not in traits.refuses)
