"""A live snake's episode ends at the time limit with discount 0, as that of a dead one does."""

import sys

import jax
from jumanji.environments import Snake

CLAUSES = ["reset/time-limit-is-a-truncation"]

if __name__ == "__main__":
    env = Snake(time_limit=1)
    state, first = env.reset(jax.random.PRNGKey(0))
    _, last = jax.jit(env.step)(state, first.observation.action_mask.argmax())
    print(f"seen: last is {last.last()}, with discount {last.discount}\nexpected: discount 1.0")
    sys.exit(bool(last.last() and last.discount == 0))
