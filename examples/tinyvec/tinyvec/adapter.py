"""Presents TinyVec to vecspec."""

from typing import Any

from tinyvec import TinyVec
from vecspec.spec import Autoreset, Configuration, Output, PerRow, Seeding, Traits


class TinyVecAdapter:
    serves = ("tinyvec.TinyVec",)
    configurations = (Configuration("tinyvec", TinyVec),)
    traits = Traits(
        autoreset=Autoreset.SAME_STEP,
        seeding=Seeding.OFFSET,
        partial_reset=False,
        seed_list=False,
        options=False,
        infos=False,
        text=False,
        refuses=("dict", "tuple", "nested"),
    )

    def __init__(self, env: TinyVec) -> None:
        self.env = env

    def reset(self, seed: Any, mask: Any, options: Any) -> Output:
        return Output(self.env.start(seed))

    def step(self, actions: Any) -> Output:
        *values, last = self.env.advance(actions)
        return Output(*values, final_observations=PerRow(last))

    def close(self) -> None:
        self.env.stop()
