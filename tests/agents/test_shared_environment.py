"""A stepped agent learns only real transitions, whatever else uses its environment between its steps."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy

from tabular_rl import MDP, collect
from tabular_rl.agents import QLearning, RandomAgent
from tabular_rl.envs import TabularMDPEnv

SIZE = 23


class Ring(gym.Env):
    """Has no table, no random numbers, and its state inside another object."""

    observation_space, action_space = gym.spaces.Discrete(SIZE), gym.spaces.Discrete(2)

    def __init__(self):
        self.game = SimpleNamespace(player=SimpleNamespace(place=0))

    def reset(self, *, seed=None, options=None):
        self.game.player.place = 0
        return 0, {}

    def step(self, action):
        self.game.player.place = place = (self.game.player.place + 1 + int(action)) % SIZE
        return place, 0.0, place == SIZE - 1, False, {}


def native_ring():
    state, action = np.arange(SIZE)[:, None], np.arange(2)
    mdp = MDP.from_outcomes(state, action, (state + 1 + action) % SIZE, 1, 0, initial=0, time_limit=15)
    return gym.wrappers.RecordEpisodeStatistics(TabularMDPEnv(mdp))


def own_loop(env):
    env.reset()
    env.step(1)


USES = {
    "collect": lambda env: collect(env, [1] * SIZE, steps=4, seed=0),
    "own loop": own_loop,
    "one step underneath": lambda env: env.unwrapped.step(0),
    "reset": lambda env: env.reset(),
    "evaluate_policy": lambda env: evaluate_policy(QLearning(env), env, 1, warn=False),
    "second agent": lambda env: RandomAgent(env, seed=1).learn(3),
}


def taken(agent, steps):
    return np.concatenate([np.column_stack(chunk) for chunk in agent.run(steps)]).astype(int)


@pytest.mark.parametrize("build", [Ring, native_ring])
@pytest.mark.parametrize("use", USES)
def test_it_learns_no_impossible_transition(build, use):
    env, rng = build(), np.random.default_rng(0)
    agent = QLearning(env, seed=0)
    for _ in range(12):
        for chunk in agent.run(rng.integers(1, 90)):
            np.testing.assert_array_equal(chunk.next_state, (chunk.state + 1 + chunk.action) % SIZE)
            assert (chunk.time[chunk.truncated] == 14).all()
            USES[use](env)


@pytest.mark.parametrize("build", [Ring, lambda: gym.wrappers.TransformReward(gym.make("Taxi-v4"), float)])
def test_left_alone_it_goes_on_with_its_episode(build):
    whole, pieces = QLearning(build(), seed=0), QLearning(build(), seed=0)
    np.testing.assert_array_equal(taken(whole, 300), np.concatenate([taken(pieces, 3) for _ in range(100)]))


def test_another_users_seed_does_not_repeat_its_luck():
    coin = MDP.from_outcomes(0, 0, 0, 0.5, [0, 1], time_limit=10)
    env = gym.wrappers.RecordEpisodeStatistics(TabularMDPEnv(coin))
    agent, rewards = QLearning(env, seed=0), []
    for _ in range(200):
        env.reset(seed=0)
        rewards.append(next(agent.run(1)).reward[0])
    assert 0.35 < np.mean(rewards) < 0.65


def test_an_interruption_loses_the_episode():
    class Interrupted(Ring):
        calls = 0

        def step(self, action):
            result, Interrupted.calls = super().step(action), Interrupted.calls + 1
            if Interrupted.calls == 5:
                raise KeyboardInterrupt
            return result

    agent = QLearning(Interrupted(), seed=0).learn(2)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10)
    assert taken(agent, 1)[0, :2].tolist() == [0, 0]


def test_taxis_advice_is_not_a_mask():
    env = gym.wrappers.TransformReward(gym.make("Taxi-v4"), float)
    assert QLearning(env, seed=0).learn(200).allowed.all()
