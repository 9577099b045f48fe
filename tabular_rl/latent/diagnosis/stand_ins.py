"""Finds a bit that only stands in for a smooth drift. Each is judged given the others."""

from functools import reduce

import numpy as np
from scipy.special import chdtrc

from tabular_rl.arrays import Floats
from tabular_rl.latent.diagnosis.drift import FEWEST_EPISODES, follows_time, z_score_of_sum
from tabular_rl.latent.diagnosis.levels import are_two_valued, level_likelihoods, may_be_a_line
from tabular_rl.latent.fitting.detection import CLEAR_Z_SCORE, Suspects, runs_by_bit, runs_in_time
from tabular_rl.latent.fitting.likelihood import Fit
from tabular_rl.latent.fitting.residuals import Residuals
from tabular_rl.latent.inference.posterior import draw_bits

# The log's course is drawn through the means of this many stretches.
_STRETCHES = 20
# The chance of calling a log that has two levels a drift.
_SIGNIFICANCE = 1e-3


def stand_in_for_drift(fit: Fit, suspects: Suspects, rng: np.random.Generator) -> int | None:
    """The weakest slot that follows time and shows nothing else that a bit would, if there is one."""
    if fit.unrolled.observed.n_episodes < FEWEST_EPISODES:
        return None
    slots = [slot for slot in fit.active_slots() if not _is_named(fit, slot) and follows_time(fit, slot)]
    weakest_first = sorted(slots, key=fit.strengths().__getitem__)
    for slot in weakest_first:
        if not _acts_as_a_bit(fit, slot, suspects, rng):
            return slot
    # Bits that cut one steep drift into a staircase each look two-valued given the others.
    if len(slots) > 1:
        strongest = weakest_first[-1]
        alone = reduce(Fit.without, weakest_first[:-1], fit)
        log_likelihoods = level_likelihoods(alone, strongest, rng)
        is_steady = not _varies_within_episodes(alone, strongest, suspects, rng)
        if is_steady and may_be_a_line(log_likelihoods) and not are_two_valued(log_likelihoods):
            return strongest
    return None


def _is_named(fit: Fit, slot: int) -> bool:
    """Whether labels or the user's factors say what the slot's bits are."""
    template, (family, bits) = fit.unrolled.template, fit.unrolled.template.slots[slot]
    in_factors = {bit for factor in template.prior.step_factors if factor.table is not None for bit in factor.bits}
    return family.name in fit.unrolled.observed.labels or not in_factors.isdisjoint(bits)


def _acts_as_a_bit(fit: Fit, slot: int, suspects: Suspects, rng: np.random.Generator) -> bool:
    """Whether the level varies within episodes, or the log's course or its episodes keep to two levels."""
    if _varies_within_episodes(fit, slot, suspects, rng):
        return True
    unrolled, log_likelihoods = fit.unrolled, level_likelihoods(fit, slot, rng)
    mean_level = unrolled.of_bits(fit.ones, unrolled.template.slots[slot].bits).mean()
    course = log_likelihoods.derivative()(mean_level) / unrolled.observed.lengths
    return (_has_two_levels(course) and not may_be_a_line(log_likelihoods)) or are_two_valued(log_likelihoods)


def _varies_within_episodes(fit: Fit, slot: int, suspects: Suspects, rng: np.random.Generator) -> bool:
    """Whether successive steps under one bit are more alike than the steps of their episode. A drift's are not."""
    unrolled, family = fit.unrolled, fit.unrolled.template.slots[slot].family
    if family.has_which:
        runs = runs_by_bit(unrolled, slot, suspects)
    elif family.per == "step":
        runs = runs_in_time(unrolled, family.source, "step", suspects)
    else:
        return False
    values = draw_bits(unrolled, fit.weights, fit.offsets, fit.ones, rng)
    scores = Residuals(unrolled, fit.without(slot).weights, values).scores(fit.weights.effects[:, slot])[runs.event]
    episode = unrolled.episode_of_step[unrolled.observed.step[runs.event]]
    scores -= np.bincount(episode, scores)[episode] / np.bincount(episode)[episode]

    first = np.flatnonzero(np.diff(runs.moment, prepend=-1))
    by_moment, run, lag = np.add.reduceat(scores, first), runs.run[first], 1 + runs.gap
    return z_score_of_sum((by_moment[lag:] * by_moment[:-lag])[run[lag:] == run[:-lag]]) > CLEAR_Z_SCORE


def _has_two_levels(series: Floats) -> bool:
    """As when two logs were joined. A stretch beside a change of level may hold both, and is left out."""
    stretches = np.array_split(series, min(_STRETCHES, len(series) // 5))
    means = np.array([stretch.mean() for stretch in stretches])
    variances = np.array([stretch.var(ddof=1) / len(stretch) for stretch in stretches])
    is_high = means > (means.min() + means.max()) / 2
    is_change = is_high[1:] != is_high[:-1]
    is_clear = ~(np.append(is_change, False) | np.append(False, is_change))

    chi_square, freedom = 0.0, 0
    for level in (is_high & is_clear, ~is_high & is_clear):
        if level.sum() > 1:
            chi_square += ((means[level] - means[level].mean()) ** 2).sum() / (variances[level].mean() or 1.0)
            freedom += int(level.sum()) - 1
    return freedom == 0 or bool(chdtrc(freedom, chi_square) > _SIGNIFICANCE)
