"""set_attr writes to the outermost wrapper, and get_attr reads the value back from there."""

import sys

from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

CLAUSES = ["lifecycle/attribute-writes-find-their-owner"]

if __name__ == "__main__":
    used = []
    for kind in (DummyVecEnv, SubprocVecEnv):
        venv = make_vec_env("CartPole-v1", vec_env_cls=kind)
        venv.set_attr("gravity", 1.0)
        used.append(venv.get_attr("unwrapped")[0].gravity)
        venv.close()
    print("seen: the envs' gravity is", used, "\nexpected: [1.0, 1.0]")
    sys.exit(used != [1, 1])
