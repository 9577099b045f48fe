"""Options that must reach the environment, however it is made."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env

from tabular_rl.envs import TabularMDPEnv, TabularVecEnv, catalogue, from_gymnasium


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RiverSwim", {}),
        ("GridWorld", {"text": ["S."]}),
        ("TabularMDP", {"mdp": catalogue.chain()}),
        ("HiddenWear", {}),
    ],
)
def test_max_episode_steps_of_minus_one_is_no_limit(name, options):
    env = gym.make(f"tabular_rl/{name}-v0", max_episode_steps=-1, **options)
    env.reset(seed=0)
    assert not any(env.step(1)[3] for _ in range(1001))
    copies = gym.make_vec(f"tabular_rl/{name}-v0", 2, max_episode_steps=-1, **options)
    copies.reset(seed=0)
    assert not any(copies.step([1, 1])[3].any() for _ in range(1001))


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_a_time_limit_that_is_given_still_counts(make):
    assert from_gymnasium(make("tabular_rl/GridWorld-v0", max_episode_steps=-1, time_limit=7)).time_limit == 7


def test_reset_infos_follow_automatic_resets():
    native, dummy = TabularVecEnv("tabular_rl/Gambler-v0", 3), make_vec_env("tabular_rl/Gambler-v0", 3)
    for env in (native, dummy):
        env.seed(0)
        env.reset()
    for actions in np.random.default_rng(0).integers(51, size=(40, 3)):
        native.step(actions), dummy.step(actions)
        np.testing.assert_equal(native.reset_infos, dummy.reset_infos)


@pytest.mark.parametrize("name", ["tabular_rl/Grid4x3-v0", "FrozenLake-v1"])
def test_the_sb3_environment_keeps_the_render_mode(name):
    env = TabularVecEnv(gym.make(name, render_mode="rgb_array"), 2)
    env.reset()
    assert (env.render_mode, env.render().ndim) == ("rgb_array", 3)


def test_an_environment_follows_a_model_that_replaces_its_own(forest):
    env = TabularMDPEnv(forest)
    env.mdp = forest.replace(rewards=[7, 7, 7])
    env.reset(seed=0)
    assert env.step(0)[1] == 7
    with pytest.raises(ValueError, match="does not fit"):
        env.mdp = catalogue.chain()
