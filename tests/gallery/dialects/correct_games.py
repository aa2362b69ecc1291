"""Batches of PettingZoo games."""

import numpy as np

from vecspec.spec import Autoreset, Output, PerRow, Seeding, Traits


class ByAgent:
    """Same-step, with a batch for each agent, and NaN for one that is away, as in AgileRL."""

    def __init__(self, pz_env_fns):
        self.games = [make() for make in pz_env_fns]
        self.num_envs, self.possible_agents = len(self.games), self.games[0].possible_agents

    def observation_space(self, agent):
        return self.games[0].observation_space(agent)

    def action_space(self, agent):
        return self.games[0].action_space(agent)

    def reset(self, seed=None, options=None):
        seeds = [None if seed is None else seed + row for row in range(self.num_envs)]
        pairs = zip(self.games, seeds, strict=True)
        observations, infos = zip(*(game.reset(s, options) for game, s in pairs), strict=True)
        return self.observations(observations), list(infos)

    def step(self, actions):
        rows = [self.advance(game, self.share(actions, r)) for r, game in enumerate(self.games)]
        observations, *columns, infos = zip(*rows, strict=True)
        return self.observations(observations), *map(self.column, columns), list(infos)

    def close(self):
        for game in self.games:
            game.close()

    def share(self, actions, row):
        return {agent: batch[row] for agent, batch in actions.items()}

    def advance(self, game, actions):
        observations, rewards, terminated, truncated, infos = game.step(actions)
        if self.is_over(game, terminated, truncated):
            finals, (observations, firsts) = observations, game.reset()
            ending = {a: {"final_obs": finals[a], "final_info": infos[a]} for a in finals}
            infos = {agent: {**first, **ending.get(agent, {})} for agent, first in firsts.items()}
        return observations, rewards, terminated, truncated, infos

    def is_over(self, game, terminated, truncated):
        return not game.agents

    def observations(self, rows):
        def blank(agent):
            return np.full(self.observation_space(agent).shape, np.nan, np.float32)

        return {
            agent: np.stack([row[agent] if agent in row else blank(agent) for row in rows])
            for agent in self.possible_agents
        }

    def column(self, rows):
        return {a: np.array([row.get(a, np.nan) for row in rows]) for a in self.possible_agents}


class RowForEachAgent:
    """Next-step, with a row for each agent, and zeros for one that is away, as in PufferLib."""

    traits = Traits(autoreset=Autoreset.NEXT_STEP, seeding=Seeding.OFFSET, partial_reset=False)

    def __init__(self, pz_env_fns):
        self.games = [make() for make in pz_env_fns]
        self.agents = self.games[0].possible_agents

    def reset(self, seed, mask, options):
        seeds = [None if seed is None else seed + row for row in range(len(self.games))]
        pairs = zip(self.games, seeds, strict=True)
        observations, infos = zip(*(game.reset(s, options) for game, s in pairs), strict=True)
        return Output(self.rows(observations, np.zeros(5)), infos=self.rows(infos, {}))

    def step(self, actions):
        results, size = [], len(self.agents)
        for index, game in enumerate(self.games):
            if game.agents:
                results.append(game.step(dict(zip(self.agents, actions[index * size :]))))  # noqa: B905
            else:
                observations, infos = game.reset()
                results.append((observations, {}, {}, {}, infos))
        blanks = (np.zeros(5), 0, False, False, {})
        *values, infos = map(self.rows, zip(*results, strict=True), blanks)
        return Output(*values, infos=infos)

    def close(self):
        for game in self.games:
            game.close()

    def rows(self, games, blank):
        return PerRow(game.get(agent, blank) for game in games for agent in self.agents)
