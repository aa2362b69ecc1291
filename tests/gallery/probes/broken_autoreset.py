"""Faults in how episodes end and restart."""

import gymnasium as gym
import numpy as np

from gallery.probes import batch


class TruncationDoesNotRestart(batch.Batch):
    """Only termination leads to an autoreset."""

    def ended(self, row, outcome):
        return outcome.terminated


class TerminationHidesTruncation(batch.Batch):
    """Where both flags are set, only `terminated` arrives."""

    def flags(self, terminated, truncated):
        terminated, truncated = super().flags(terminated, truncated)
        return terminated, truncated & ~terminated


class TruncationReportedAsTermination(batch.Wrapped):
    """A wrapper returns the union of the flags as `terminated`."""

    def step(self, actions):
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        return observations, rewards, terminated | truncated, truncated, infos


class HiddenTimeLimit(batch.Batch):
    """Truncates every episode at 200 steps, which no sub-env asked for."""

    def build(self, env_fns):
        return [gym.wrappers.TimeLimit(env, 200) for env in super().build(env_fns)]


class StaleRewardOnAutoreset(batch.Batch):
    """The autoreset step pays the episode's last reward again."""

    def prepare(self):
        self.last_reward = {}

    def finish(self, row, outcome):
        self.last_reward[row] = outcome.reward
        return super().finish(row, outcome)

    def autoreset_step(self, row, action):
        return super().autoreset_step(row, action)._replace(reward=self.last_reward[row])


class AutoresetStepsEndedRowFirst(batch.Batch):
    """The autoreset step sends the action to the ended sub-env before restarting it."""

    def autoreset_step(self, row, action):
        self.advance(row, action)
        return super().autoreset_step(row, action)


class OneAutoresetPerStep(batch.Batch):
    """Of rows that end together, only the first is restarted."""

    def step_rows(self, actions):
        outcomes = super().step_rows(actions)
        for row in np.flatnonzero(self.pending)[1:]:
            self.pending[row] = False
        return outcomes


class AllRowsEndingRestartEarly(batch.Batch):
    """When all of several rows end at once they restart in that step, losing their last view."""

    def step_rows(self, actions):
        outcomes = super().step_rows(actions)
        if self.num_envs > 1 and all(self.pending):
            for row in self.rows:
                self.autoreset(row)
            self.cancel_autoresets(self.rows, masked=False)
        return outcomes


class ThirdEpisodeStartsStale(batch.Batch):
    """Two alternating slots hold first observations, so a third episode shows the first one's."""

    def prepare(self):
        self.firsts = [[] for _ in self.rows]

    def cancel_autoresets(self, rows, masked):
        super().cancel_autoresets(rows, masked)
        for row in rows:
            self.firsts[row] = [self.latest[row]]

    def autoreset(self, row):
        info = super().autoreset(row)
        self.firsts[row].append(self.latest[row])
        self.latest[row] = self.firsts[row][(len(self.firsts[row]) - 1) % 2]
        return info


class BackToBackEndsMissed(batch.SameStepBatch):
    """An end is seen only as a rising edge, so a one-step episode after an end is not restarted."""

    def prepare(self):
        self.was_done = set()

    def cancel_autoresets(self, rows, masked):
        self.was_done -= set(rows)

    def ended(self, row, outcome):
        rising = super().ended(row, outcome) and row not in self.was_done
        (self.was_done.add if rising else self.was_done.discard)(row)
        return rising


class SameStepLosesLastReward(batch.SameStepBatch):
    """The restart zeroes the reward of the ending step."""

    def finish(self, row, outcome):
        return super().finish(row, outcome)._replace(reward=0.0)


class FinalObservationSharedByRows(batch.SameStepBatch):
    """Rows that end together all get the last one's `final_obs`."""

    def step_rows(self, actions):
        outcomes = super().step_rows(actions)
        infos = [outcome.info for outcome in outcomes if "final_obs" in outcome.info]
        for info in infos:
            info["final_obs"] = batch.own(infos[-1]["final_obs"])
        return outcomes


class FinalObservationLingers(batch.SameStepBatch):
    """When a row ends, rows that ended earlier report their old `final_obs` again."""

    def prepare(self):
        self.finals = {}

    def final(self, row, outcome):
        self.finals[row] = batch.own(self.latest[row])
        return super().final(row, outcome)

    def step_rows(self, actions):
        outcomes = super().step_rows(actions)
        if any("final_obs" in outcome.info for outcome in outcomes):
            for row, final in self.finals.items():
                outcomes[row].info["final_obs"] = batch.own(final)
        return outcomes


class FinalInfoIsResetInfo(batch.SameStepBatch):
    """`final_info` holds the info of the restart."""

    def finish(self, row, outcome):
        final, info = self.final(row, outcome), self.autoreset(row)
        return outcome._replace(info={**info, **final, "final_info": batch.own(info)})


class DisabledRestartsAnyway(batch.ManualBatch):
    """With autoreset disabled, a truncated row is still restarted behind the caller's back."""

    def finish(self, row, outcome):
        if outcome.truncated:
            self.envs[row].reset()
        return outcome


class DeclaresWrongMode(batch.SameStepBatch):
    """Declares next-step autoreset and does same-step."""

    def declare(self):
        return {**super().declare(), "autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}


class _RepeatsEnding(batch.Batch):
    repeated = ()

    def prepare(self):
        self.endings = {}

    def finish(self, row, outcome):
        self.endings[row] = {name: getattr(outcome, name) for name in self.repeated}
        return super().finish(row, outcome)

    def autoreset_step(self, row, action):
        return super().autoreset_step(row, action)._replace(**self.endings[row])


class StaleTruncationOnAutoreset(_RepeatsEnding):
    """The autoreset step clears `terminated` and leaves `truncated` set."""

    repeated = ("truncated",)


class PendingBitsFitThirtyTwoRows(batch.Batch):
    """Pending autoresets are kept in 32 bits, so later rows never restart."""

    def finish(self, row, outcome):
        return super().finish(row, outcome) if row < 32 else outcome


class LastRowSkipsAFrame(batch.Batch):
    """Every fourth step is taken for a repeated frame, and the last row is not stepped."""

    count = 0

    def step_rows(self, actions):
        self.count += 1
        if self.count % 4 or any(self.pending):
            self.outcomes = super().step_rows(actions)
            return self.outcomes
        stepped = [self.step_row(row, actions[row]) for row in self.rows[:-1]]
        return [*stepped, self.outcomes[-1]._replace(terminated=False, truncated=False)]


class EndingStepShowsZeros(batch.Batch):
    """The observation of an ending step is taken to be of no use, and is zeroed."""

    def observations(self):
        ended = np.array(self.pending)

        def blank(space, leaf):
            if isinstance(leaf, np.ndarray):
                leaf[ended & self.stepping] = 0
            return leaf

        return batch.map_leaves(blank, self.single_observation_space, super().observations())

    def reset(self, **arguments):
        self.stepping = False
        return super().reset(**arguments)

    def step(self, actions):
        self.stepping = True
        return super().step(actions)


class LastRewardCarriesOver(batch.SameStepBatch):
    """A reward accumulator is cleared a step late, so a new episode starts with the old one's."""

    def prepare(self):
        self.carried = [0.0] * self.num_envs

    def advance(self, row, action):
        outcome = super().advance(row, action)
        carried, self.carried[row] = self.carried[row], outcome.reward * self.ended(row, outcome)
        return outcome._replace(reward=outcome.reward + carried)


class ModeWrittenIntoClassMetadata(batch.Batch):
    """The mode is written into the metadata that the instance inherits from `VectorEnv`."""

    def declare(self):
        self.metadata["autoreset_mode"] = self.mode
        return self.metadata


class EpisodeCountWraps(batch.Batch):
    """Endings are counted in a byte, and the row whose count is back at 0 shows no flag."""

    def prepare(self):
        self.endings = [0] * self.num_envs

    def finish(self, row, outcome):
        self.endings[row] = (self.endings[row] + 1) % 256
        outcome = super().finish(row, outcome)
        return outcome if self.endings[row] else outcome._replace(terminated=False, truncated=False)


class SpecLimitIsCountedAgain(batch.Batch):
    """It enforces a sub-env's `max_episode_steps`, by a count that terminations do not clear."""

    def prepare(self):
        self.ages = [0] * self.num_envs

    def advance(self, row, action):
        outcome, spec = super().advance(row, action), getattr(self.envs[row], "spec", None)
        self.ages[row] += 1
        over = spec is not None and self.ages[row] % spec.max_episode_steps == 0
        return outcome._replace(truncated=outcome.truncated or over)
