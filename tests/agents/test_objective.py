"""Agents learn and plan for the objective that they are graded under."""

import gymnasium as gym
import numpy as np
import pytest

from tabular_rl import MDP, Discounted, FiniteHorizon, Total, grade
from tabular_rl.agents import PSRL, UCBVI, load_agent, make_agent
from tabular_rl.envs import TabularMDPEnv, catalogue
from tabular_rl.grading import AnswerKey
from tabular_rl.grading.regret import Regret


@pytest.mark.parametrize("name", ["q-learning", "actor-critic", "psrl"])
@pytest.mark.parametrize("inner", ["FrozenLake-v1", "tabular_rl/Grid5x5-v0", "tabular_rl/HiddenWear-v0"])
def test_the_objective_counts_behind_a_wrapper(name, inner):
    env = gym.wrappers.TransformReward(gym.make(inner), float)
    agent = make_agent(name, env, objective=Discounted(0.5))
    agent.save("agent.npz")
    for each in (agent, load_agent("agent.npz", env)):
        assert (each.objective, each.settings["discount"]) == (Discounted(0.5), 0.5)


def regret_of(agent, key, steps):
    regret = Regret(key)
    for chunk in agent.run(steps):
        regret.add(chunk.time, chunk.state, chunk.action)
    return regret.total


@pytest.mark.parametrize("name", ["psrl", "ucbvi", "ucrl2"])
@pytest.mark.parametrize(
    ("discount", "objective"),
    [
        (0.5, None),
        (0.95, None),
        (1.0, None),
        (1.0, FiniteHorizon(4)),
        (1.0, FiniteHorizon(20, 0.6)),
        (1.0, FiniteHorizon(2, terminal_values=[0, 5, 10, 15, 20, 25])),
    ],
)
def test_model_based_agents_reach_the_optimum_and_their_regret_flattens(name, discount, objective):
    mdp = catalogue.river_swim().replace(discount=discount, initial=None)
    key = AnswerKey(mdp, objective)
    agent = make_agent(name, mdp, seed=0, objective=objective, scale=0.05 if name == "ucrl2" else None)
    early, late = (regret_of(agent, key, 20_000) for _ in range(2))
    assert grade(key, agent).score > 0.999
    assert late < (0.9 if name == "ucrl2" else 0.5) * early  # UCRL2 goes on exploring for very long.


def test_a_model_based_agent_sees_as_far_as_the_total_needs():
    """Walking for 150 steps pays 100, and quitting at the start pays 1."""
    cells = np.arange(150)
    state, action, reward = np.r_[cells, 0], np.r_[0 * cells, 1], np.r_[np.zeros(149), 100, 1]
    mdp = MDP.from_outcomes(state, action, np.r_[cells + 1, 150], 1, reward, n_states=151, terminal=[150], initial=0)
    card = grade(mdp, UCBVI(mdp, seed=0).learn(3000))
    assert (card.objective, card.value) == (Total(), 100)
    with pytest.raises(ValueError, match="needs a horizon"):
        PSRL(mdp, discount=1)


@pytest.mark.parametrize("name", ["ucbvi", "ucrl2"])
def test_rewards_outside_the_assumed_range_are_told_apart(name):
    bandit = MDP.from_outcomes(0, [0, 1, 2], 0, 1, [5, 50, 20], time_limit=1)
    agent = make_agent(name, gym.wrappers.TransformReward(TabularMDPEnv(bandit), float), seed=0).learn(500)
    assert next(agent.run(50)).reward.mean() > 45


def test_a_loaded_planner_plans_for_a_new_objective():
    river = catalogue.river_swim()
    make_agent("policy-iteration", river, objective=Discounted(0.99)).save("agent.npz")
    agent = load_agent("agent.npz", river, objective=Discounted(0.1))
    assert grade(river, agent, objective=Discounted(0.1)).gap == 0
