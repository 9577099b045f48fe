"""Whether the episodes' own levels take two values, or are spread as a drift would spread them.

An episode at level `x` adds `x * effects` to the logits that the other bits give, so a bit gives the levels 0 and 1,
and a drift those between and beyond. Both accounts are scored as mixtures, which the order of the episodes cannot
flatter.
"""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from scipy.special import log_expit, logsumexp

from tabular_rl.arrays import Floats, sums_by
from tabular_rl.latent.fitting.likelihood import Fit
from tabular_rl.latent.inference.event_odds import EventOdds
from tabular_rl.latent.inference.methods import SWEEPS_PER_UPDATE, exact_inference
from tabular_rl.latent.inference.posterior import draw_bits
from tabular_rl.latent.structure.unrolled import KNOWN

# A bit that cuts a drift in two sits well inside it, so the drift's ends lie beyond 0 and 1.
_LEVELS = np.linspace(-2, 3, 101)
# Each knot costs a pass over the log, and the likelihood is smooth between them.
_KNOTS = np.linspace(-2, 3, 31)
# In nats. Beyond the mean, the two levels have two free numbers, which gain this by chance once in a thousand logs.
_CLEAR_GAIN = 7.0


def level_likelihoods(fit: Fit, slot: int, rng: np.random.Generator) -> CubicSpline:
    """Each episode's log-likelihood as a function of its level, less a constant.

    The other bits are summed out where that can be done exactly. A draw of them, which is the fallback, leans towards
    the fit's own two levels.
    """
    unrolled, bits = fit.unrolled, fit.unrolled.template.slots[slot].bits
    is_own = np.zeros(unrolled.n_nodes, dtype=bool)
    unrolled.of_bits(is_own, bits)[:] = True
    # With the slot's bits held at 1, scaling its effects sets the level.
    is_slot = np.arange(len(unrolled.template.slots)) == slot
    scaled = [fit.weights._replace(effects=fit.weights.effects * np.where(is_slot, knot, 1)) for knot in _KNOTS]

    if (exact := exact_inference(unrolled, "auto", SWEEPS_PER_UPDATE)) is not None:
        offsets = np.where(is_own, KNOWN, fit.offsets)
        at_knots = [exact.expectations(weights, offsets).log_sums for weights in scaled]
    else:
        odds, values = EventOdds(unrolled), draw_bits(unrolled, fit.weights, fit.offsets, fit.ones, rng)
        values[np.flatnonzero(is_own)] = 1
        at_knots = []
        for weights in scaled:
            odds.reset(weights, values)
            at_knots.append(odds.log_likelihoods(values))

    # The reaction term takes out an episode's own pull on the effects, which would pass for a level of its own.
    reaction = sums_by(unrolled.episode_of_node(), is_own * fit.offsets, unrolled.observed.n_episodes)
    return CubicSpline(_KNOTS, np.transpose(at_knots) + np.outer(reaction, _KNOTS), axis=1)


def are_two_valued(log_likelihoods: CubicSpline) -> bool:
    """Whether two levels explain the episodes clearly better than those of the log's course.

    Under a drift, each episode has the level of its stretch of the log, and no mixture does better than those levels.
    A bit that grows more common gives stretches that lie between its two levels, and sorting gives some beyond them.
    """
    on_grid = log_likelihoods(_LEVELS)
    # With this many stretches, the noise in their levels costs less than a nat, however long the log is.
    stretches = np.array_split(on_grid, int(np.sqrt(len(on_grid))))
    course = np.bincount([stretch.sum(axis=0).argmax() for stretch in stretches], minlength=len(_LEVELS))
    as_drift = logsumexp(on_grid, b=course / course.sum(), axis=1).sum()

    def loss(mixture: Floats) -> float:
        levels, log_odds = mixture[:2], mixture[2]
        joint = log_likelihoods(levels) + log_expit([-log_odds, log_odds])
        return float(as_drift - np.logaddexp(*joint.T).sum())

    bounds = [(_KNOTS[0], _KNOTS[-1])] * 2 + [(-np.inf, np.inf)]
    return bool(-minimize(loss, np.array([0.0, 1.0, 0.0]), method="L-BFGS-B", bounds=bounds).fun > _CLEAR_GAIN)


def may_be_a_line(log_likelihoods: CubicSpline) -> bool:
    """Whether the level has a slope over the log, and no single jump fits clearly better.

    A faint drift also passes for two levels, so it takes this comparison to tell it from two joined logs.
    """
    before = np.cumsum(log_likelihoods(_LEVELS), axis=0)
    as_constant = before[-1].max()
    as_jump = (before.max(axis=1) + (before[-1] - before).max(axis=1)).max()

    def loss(ends: Floats) -> float:
        # Each episode's spline, at that episode's own level.
        levels = np.linspace(ends[0], ends[1], len(before))
        piece = np.searchsorted(_KNOTS[1:-1], levels)
        coefficients = log_likelihoods.c[:, piece, np.arange(len(levels))]
        return float(as_constant - np.polyval(coefficients, levels - _KNOTS[piece]).sum())

    gain = -minimize(loss, np.array([0.5, 0.5]), method="L-BFGS-B", bounds=[(_KNOTS[0], _KNOTS[-1])] * 2).fun
    return bool(gain > max(_CLEAR_GAIN, as_jump - as_constant - _CLEAR_GAIN))
