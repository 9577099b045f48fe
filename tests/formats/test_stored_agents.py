"""Saved agents of every format version open with what they were made under, and go on. Never regenerate the files."""

from pathlib import Path

import pytest

from tabular_rl import Discounted, FiniteHorizon
from tabular_rl.agents import QLearning, linear, load_agent
from tabular_rl.io import load

FIRST, SECOND = Path(__file__).parent / "1", Path(__file__).parent / "2"


@pytest.fixture
def mdp():
    return load(FIRST / "model.npz")


@pytest.mark.parametrize("name", ["psrl", "ucbvi", "ucrl2"])
def test_version_1_plans_undiscounted_over_the_time_limit(mdp, name):
    agent = load_agent(FIRST / f"agent_{name}.npz", mdp)
    agent.learn(10).save("again.npz")
    for each in (agent, load_agent("again.npz", mdp)):
        assert (each.objective, each.settings["discount"], each.policy.horizon) == (Discounted(0.95), 1, 5)


def test_version_1_keeps_its_objective_where_the_default_is_another(mdp):
    assert load_agent(FIRST / "agent_q-learning.npz", mdp.replace(discount=1)).objective == Discounted(0.95)


@pytest.mark.parametrize(("name", "steps"), [("q-learning", 500), ("psrl", 64)])
def test_version_2(mdp, name, steps):
    agent = load_agent(SECOND / f"agent_{name}.npz", mdp)
    assert (agent.policy.actions[:2].tolist(), agent.learn(10).num_timesteps) == ([1, 1], steps + 10)
    assert name == "psrl" or agent.settings["epsilon"] == linear(1, 0.1, 400)
    with pytest.raises(ValueError, match="in the same order"):
        load_agent(SECOND / f"agent_{name}.npz", mdp.replace(state_labels=mdp.state_labels[::-1]))


def test_version_2_of_a_subclass(mdp):
    class Mine(QLearning):
        def __init__(self, env, bonus=(0, 0), **options):
            super().__init__(env, **options)
            self.bonus = bonus

    agent = Mine.load(SECOND / "agent_subclass.npz", mdp)
    assert (agent.bonus, agent.objective, agent.num_timesteps) == ((1, 2), FiniteHorizon(4), 500)
