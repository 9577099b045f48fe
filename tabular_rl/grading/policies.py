"""Reads the whole policy table of anything that can be graded."""

from typing import Any

import numpy as np

from tabular_rl.envs.observations import Observations
from tabular_rl.grading.networks import is_sb3_model, network_policy
from tabular_rl.model import MDP, Policy


def policy_of(
    agent: Any, mdp: MDP, observations: Observations, *, behaviour: bool = False, on_invalid: str | None = "random"
) -> Policy:
    """The greedy policy of an agent, or the one that it explores with. A `Policy` or an array stands for itself."""
    return Policy.of(mdp, read_policy(agent, observations, mdp.action_mask, behaviour=behaviour), on_invalid=on_invalid)


def read_policy(agent: Any, observations: Observations, action_mask: Any, *, behaviour: bool) -> Policy:
    """The same without a model, so with any forbidden actions left as they are."""
    if is_sb3_model(agent):
        return network_policy(agent, observations, action_mask, behaviour=behaviour)
    policy = getattr(agent, "behaviour_policy", None) if behaviour else None
    policy = getattr(agent, "policy", agent) if policy is None else policy
    if not isinstance(policy, Policy) and not np.iterable(policy):
        hint = "; judge an agent that has no policy table with simulate" if hasattr(agent, "predict") else ""
        raise TypeError(f"expected an agent, an SB3 model, a Policy or an array, not {type(policy).__name__}{hint}")
    policy = policy if isinstance(policy, Policy) else Policy.from_array(policy, *action_mask.shape)
    return _named(policy, agent) if policy.state_labels is policy.action_labels is None else policy


def _named(policy: Policy, agent: Any) -> Policy:
    """A user's agent may give a bare table. That is in the numbering of the model or environment that it holds."""
    for holder in (agent, getattr(getattr(agent, "env", None), "unwrapped", None)):
        own = getattr(holder, "__dict__", {}).get("mdp")
        if isinstance(own, MDP) and own.rewards.shape == (policy.n_states, policy.n_actions):
            return policy.named_as(own)
    return policy
