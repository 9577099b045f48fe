"""Where a policy is at each step, from the first onwards."""

from collections.abc import Iterator

from tabular_rl.arrays import Floats
from tabular_rl.model import MDP, Policy
from tabular_rl.planning.on_demand.sources import chain_of


def distributions_by_step(mdp: MDP, policy: Policy, steps: int) -> Iterator[Floats]:
    """For each step, the (S,) probabilities of taking it from each state. They sum to less than 1 as episodes end."""
    is_live = ~mdp.terminal
    distribution = mdp.initial * is_live
    for step in range(steps):
        yield distribution
        if step == 0 or policy.horizon is not None:
            forward = chain_of(mdp, policy.at(step)).matrix().T
        distribution = (forward @ distribution) * is_live
