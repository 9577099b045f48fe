"""Chooses between summing the bits out and sampling them."""

import contextlib

import numpy as np

from tabular_rl.checks import one_of
from tabular_rl.factor_graph import METHODS, TooWideError
from tabular_rl.latent.inference.enumeration import Enumeration, n_states_of
from tabular_rl.latent.inference.expectations import Inference
from tabular_rl.latent.inference.separable import SeparableElimination
from tabular_rl.latent.structure.unrolled import Unrolled

# How many Gibbs sweeps one exact pass replaces. A sampled fit needs a few times as many updates as an exact one.
SWEEPS_PER_UPDATE = 5
SWEEPS_PER_PREDICTION = 200

# An exact pass may hold this many numbers, 1 GB, and take a few seconds for each 100,000 steps.
_MAX_ENTRIES = 2**27
_MAX_WORK_PER_STEP = 50_000
_MAX_WIDTH = 16
# Below about this many multiply-adds, the time goes on Python, whatever the method.
_NEGLIGIBLE_WORK = 10**6
# In multiply-adds: drawing a node, and an exponential with what surrounds it.
_WORK_PER_NODE, _WORK_PER_EXP = 20, 10


def exact_inference(unrolled: Unrolled, method: str, sweeps: int) -> Inference | None:
    """The cheapest exact inference; or `None` if `method` is "gibbs", or "auto" and `sweeps` sweeps would cost less.

    Raises:
        TooWideError: If `method` is "exact" and there is none within the limits.
    """
    if one_of("method", method, METHODS) == "gibbs":
        return None
    template, observed = unrolled.template, unrolled.observed
    budget = _MAX_WORK_PER_STEP * max(observed.n_steps, 10**4)
    if method == "auto":
        n_odds = int(template.alternatives.width[observed.alternative].sum())
        sweep = 3 * n_odds * len(template.slots) + _WORK_PER_NODE * unrolled.n_nodes
        budget = min(budget, _NEGLIGIBLE_WORK + sweeps * sweep)

    work = _enumeration_work(unrolled)
    if work > _NEGLIGIBLE_WORK and _can_eliminate(unrolled):
        with contextlib.suppress(TooWideError):
            elimination = SeparableElimination(unrolled, _MAX_WIDTH)
            if _WORK_PER_EXP * elimination.work <= min(work, budget):
                return elimination
    if work <= budget or template.n_bits <= 1:
        return Enumeration(unrolled)
    if method == "exact":
        raise TooWideError(f"these {template.n_bits} bits cannot be summed out exactly in time; use method='gibbs'")
    return None


def _enumeration_work(unrolled: Unrolled) -> float:
    """Infinite where enumeration does not apply, or would not fit."""
    template, observed = unrolled.template, unrolled.observed
    has_events = len(observed.step) > 0
    if (template.n_bits > 2 * _MAX_WIDTH and observed.n_steps) or template.n_episode_bits > _MAX_WIDTH:
        return np.inf
    if has_events and any(slot.family.has_which for slot in template.slots):
        return np.inf
    rows = len(template.alternatives) * has_events + observed.n_episodes + observed.n_steps * len(observed.tables)
    longest = int(observed.lengths.max(initial=0)) * (template.n_step_bits > 0)
    n_states = n_states_of(unrolled)
    if n_states > 2 and n_states * (4 * rows + longest + template.n_bits) > _MAX_ENTRIES:
        return np.inf
    per_step = 4 * template.n_step_bits + len(template.prior.step_factors)
    return float(n_states * (_WORK_PER_EXP * rows + len(observed.step) + per_step * observed.n_steps))


def _can_eliminate(unrolled: Unrolled) -> bool:
    template = unrolled.template
    has_step_nodes = unrolled.n_nodes > unrolled.n_episode_nodes
    if has_step_nodes or template.prior.step_factors or (template.n_episode_bits <= 1 and not unrolled.observed.which):
        return False
    return unrolled.is_separable
