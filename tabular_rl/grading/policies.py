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


def require_same_numbering(agent: Any, mdp: MDP | None) -> None:
    """Refuses a solution or a belief agent from a model that has the environment's labels in another order."""
    own = vars(agent).get("mdp", vars(agent).get("mdps", [None])[0]) if hasattr(agent, "__dict__") else None
    for name in ("state_labels", "action_labels") if isinstance(own, MDP) and mdp not in (own, None) else ():
        places = {label: place for place, label in enumerate(getattr(mdp, name))}
        if any(places.get(label, place) != place for place, label in enumerate(getattr(own, name))):
            raise ValueError(
                f"its model's {name} are in another order than the environment's; load the data with {name}="
            )


def read_policy(agent: Any, observations: Observations, action_mask: Any, *, behaviour: bool) -> Policy:
    """The same without a model, so with any forbidden actions left as they are."""
    if is_sb3_model(agent):
        return network_policy(agent, observations, action_mask, behaviour=behaviour)
    policy = getattr(agent, "behaviour_policy", None) if behaviour else None
    policy = getattr(agent, "policy", agent) if policy is None else policy
    if not isinstance(policy, Policy) and not np.iterable(policy):
        hint = "; judge an agent that has no policy table with simulate" if hasattr(agent, "predict") else ""
        raise TypeError(f"expected an agent, an SB3 model, a Policy or an array, not {type(policy).__name__}{hint}")
    return policy if isinstance(policy, Policy) else Policy.from_array(policy, *action_mask.shape)
