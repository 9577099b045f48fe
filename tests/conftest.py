import gymnasium as gym
import numpy as np
import pytest

from tabular_rl import MDP

if "Taxi-v4" not in gym.registry:  # Gymnasium 1.2 has the same table under the name Taxi-v3.
    taxi = gym.spec("Taxi-v3")
    gym.register("Taxi-v4", taxi.entry_point, max_episode_steps=taxi.max_episode_steps)


@pytest.fixture
def forest_arrays():
    transitions = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
    return transitions, np.array([[0.0, 0], [0, 1], [4, 2]])


@pytest.fixture
def forest(forest_arrays):
    return MDP(*forest_arrays, discount=0.9, state_labels=["young", "grown", "old"], action_labels=["wait", "cut"])


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
