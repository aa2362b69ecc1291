"""Snake's last observation has step_count equal to the time limit, which its spec rules out."""

import sys

import jax
from jumanji.environments import Snake

CLAUSES = ["nested-keys/outputs-lie-in-declared-spaces"]

if __name__ == "__main__":
    env = Snake(time_limit=1)
    state, timestep = env.reset(jax.random.PRNGKey(0))
    _, timestep = env.step(state, timestep.observation.action_mask.argmax())
    seen, most = int(timestep.observation.step_count), int(env.observation_spec.step_count.maximum)
    print(f"seen: step_count {seen}\nexpected: at most {most}")
    sys.exit(seen > most)
