"""`predict` plays the policy that is graded, at the right step."""

import gymnasium as gym
import numpy as np
import oracles
import pytest

from tabular_rl import MDP, grade
from tabular_rl.agents import PSRL, PolicyIterationAgent, QLearning, load_agent, make_agent
from tabular_rl.envs import TabularMDPEnv, catalogue

LEARNERS = ["q-learning", "double-q-learning", "actor-critic", "ucbvi"]


def play(env, agent, seed=None):
    """The everyday loop, which passes no state back."""
    observation, total, over = env.reset(seed=seed)[0], 0.0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(agent.predict(observation)[0])
        total, over = total + reward, terminated or truncated
    return total


def cash_in_last(**options):
    """One state. Waiting pays 1, and leaving pays 3 and ends the episode, so it is best at the last step only."""
    return MDP.from_outcomes(0, [0, 1], 0, 1, [1, 3], [False, True], **options)


@pytest.mark.parametrize("name", ["policy-iteration", "random", *LEARNERS])
@pytest.mark.parametrize("deterministic", [True, False])
def test_taxi_takes_the_action(name, deterministic):
    env = gym.make("Taxi-v4")
    env.step(make_agent(name, env, seed=0).predict(env.reset(seed=0)[0], deterministic=deterministic)[0])


@pytest.mark.parametrize("name", LEARNERS)
def test_it_follows_every_change_of_the_policy(name):
    mdp = catalogue.garnet(30, 4, 3)
    agent, seen = make_agent(name, mdp, seed=0), set()

    def check(agent):
        actions = grade(mdp, agent).policy.actions
        np.testing.assert_array_equal(agent.predict(np.arange(30))[0], actions)
        seen.add(actions.tobytes())

    check(agent)
    for _ in agent.run(1500):
        check(agent)
    agent.train([4000], None)
    check(agent)
    agent.save("agent.npz")
    check(load_agent("agent.npz", mdp))
    assert len(seen) >= 3


class Contrary(QLearning):
    def read_policy(self, *, behaviour):
        return type(super().read_policy(behaviour=False)).greedy(-self.q_values)


@pytest.mark.parametrize(("kind", "expected"), [(QLearning, 1), (Contrary, 0)])
def test_it_follows_a_table_that_is_changed_by_hand(forest, kind, expected):
    agent = kind(forest)
    for best in (1, 0):
        agent.tables.q[:] = np.eye(2)[best]
        assert agent.predict(0)[0] == (expected if best else 1 - expected)


@pytest.mark.parametrize("name", ["q-learning", "actor-critic", "random"])
def test_it_explores_with_the_behaviour_policy(name):
    agent = make_agent(name, catalogue.gambler(goal=8), seed=0).learn(3000)
    actions = agent.predict(np.full(20_000, 3), deterministic=False)[0]
    shares = np.bincount(actions, minlength=agent.n_actions) / len(actions)
    np.testing.assert_allclose(shares, agent.behaviour_policy.probabilities[3], atol=0.015)


def test_it_keeps_to_a_given_mask(forest):
    assert QLearning(forest).predict([0, 0], action_masks=[[0, 1], [1, 1]])[0].tolist() == [1, 0]


@pytest.mark.parametrize(
    "build",
    [
        lambda: TabularMDPEnv(cash_in_last(time_limit=5)),
        lambda: gym.wrappers.TimeLimit(TabularMDPEnv(cash_in_last(time_limit=9)), 5),
        lambda: gym.wrappers.RecordEpisodeStatistics(TabularMDPEnv(cash_in_last(time_limit=5))),
        lambda: gym.wrappers.TransformReward(TabularMDPEnv(cash_in_last(time_limit=5)), float),
        lambda: gym.make("tabular_rl/HiddenBit-v0", mdps=[cash_in_last(time_limit=5)] * 2),
    ],
)
def test_the_everyday_loop_plays_a_time_dependent_policy_whole(build):
    env = build()
    agent = PSRL(env, seed=0).learn(503)
    assert agent.predict(0)[0] == 0  # The episode that learning left half played does not count.
    assert [play(env, agent) for _ in range(2)] == [7, 7]


def test_the_everyday_loop_earns_the_graded_return_on_frozen_lake():
    env = gym.make("FrozenLake-v1", max_episode_steps=12)
    agent = PolicyIterationAgent(env)
    observation, best = env.reset(seed=0)[0], agent.policy.actions
    for step in range(3):
        assert agent.predict(observation)[1][0] == step + 1
        assert agent.predict(observation, episode_start=True)[1][0] == 1
        assert agent.predict(14)[0] == best[0, 14]  # Not where the environment is, so it is asked about step 0.
        observation = env.step(3)[0]
    returns = [play(env, agent, seed) for seed in range(1500)]
    oracles.assert_mean_is(returns, grade(env, agent).optimal_episode_return)
