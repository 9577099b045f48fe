"""Reads the policy table of a Stable-Baselines3 model."""

from typing import Any

import numpy as np

from tabular_rl.envs.observations import Observations
from tabular_rl.model import Policy

_FLOATS_AT_ONCE = 2**22


def is_sb3_model(agent: Any) -> bool:
    return any(base.__name__ == "BaseAlgorithm" for base in type(agent).__mro__)


def network_policy(model: Any, observations: Observations, action_mask: Any, *, behaviour: bool = False) -> Policy:
    """An SB3 model's policy in every state, read in chunks because SB3 one-hot encodes each batch."""
    import torch

    network, (n_states, n_actions) = model.policy, action_mask.shape
    spaces = (model.observation_space, getattr(model.action_space, "n", model.action_space))
    if spaces != (observations.new_space(), n_actions):
        raise ValueError(
            f"the model was made for {spaces[0]} and {spaces[1]} actions, "
            f"but the environment has {observations.new_space()} and {n_actions}"
        )
    if hasattr(network, "lstm_actor"):
        raise ValueError("a recurrent policy depends on the history, so it has no table to grade")
    normaliser, is_greedy = model.get_vec_normalize_env(), not hasattr(network, "get_distribution")
    is_maskable = type(network).__name__.startswith("Maskable")
    has_lookup = observations.features is not None or getattr(network, "looks_up_states", False)
    chunk, table = 4096 if has_lookup else max(1, _FLOATS_AT_ONCE // n_states), np.empty((n_states, n_actions))
    was_training = network.training
    network.set_training_mode(False)
    with torch.no_grad():
        for first in range(0, n_states, chunk):
            states = np.arange(first, min(first + chunk, n_states))
            seen = observations.of(states) if normaliser is None else normaliser.normalize_obs(observations.of(states))
            batch = network.obs_to_tensor(seen)[0]
            if is_greedy:
                table[states] = np.eye(n_actions)[network._predict(batch, deterministic=True).cpu().numpy()]
            else:
                masks = {"action_masks": action_mask[states]} if is_maskable else {}
                table[states] = network.get_distribution(batch, **masks).distribution.probs.cpu().numpy()
    network.set_training_mode(was_training)
    if not behaviour:
        return Policy.greedy(table)
    exploration = model.exploration_rate if is_greedy else 0.0
    if is_greedy and model.num_timesteps < model.learning_starts:
        exploration = 1.0
    return Policy((1 - exploration) * table / table.sum(axis=1, keepdims=True) + exploration / n_actions)
