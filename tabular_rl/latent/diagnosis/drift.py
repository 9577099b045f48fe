"""Tells a bit that is drawn afresh for each episode from a change over the course of the log."""

import numpy as np
from scipy.special import chdtrc

from tabular_rl.arrays import Floats
from tabular_rl.latent.diagnosis.levels import are_two_valued
from tabular_rl.latent.fitting.detection import Z_THRESHOLD, Suspects, detect, runs_in_time
from tabular_rl.latent.fitting.likelihood import Fit
from tabular_rl.latent.fitting.residuals import Residuals

FEWEST_EPISODES = 40
"""With fewer, a trend cannot be told from chance."""

# Episodes are compared with the others in a run of this many.
_EPISODES_IN_A_RUN = 8
# The log's course is drawn through the means of this many stretches.
_STRETCHES = 20
# The chance of calling a log that has two levels a drift.
_SIGNIFICANCE = 1e-3


def drift_z_score(fit: Fit, residuals: Residuals, source: int, suspects: Suspects, rng: np.random.Generator) -> float:
    """The evidence that neighbouring episodes share what the bits leave unexplained."""
    runs = runs_in_time(fit.unrolled, source, "episode", suspects)
    episode = fit.unrolled.episode_of_step[fit.unrolled.observed.step[runs.event]]
    return detect(residuals, runs._replace(run=episode // _EPISODES_IN_A_RUN, moment=episode, gap=0), rng).z_score


def follows_time(fit: Fit, slot: int, pooled: Residuals) -> bool:
    """Whether neighbouring episodes are alike in what the slot explains."""
    course = _course(fit, slot, pooled)
    return len(course) >= FEWEST_EPISODES and _z_score(course[1:] * course[:-1]) > Z_THRESHOLD + 1


def cuts_a_drift(fit: Fit, slot: int, pooled: Residuals) -> bool:
    """For a lone bit that follows time: whether neither the log's course nor its episodes keep to two levels."""
    return not _has_two_levels(_course(fit, slot, pooled)) and not are_two_valued(fit, slot)


def _course(fit: Fit, slot: int, pooled: Residuals) -> Floats:
    """For each episode that has events, the pooled model's mean residual along the slot's effects. They sum to 0."""
    scores = pooled.scores(fit.weights.effects[:, [slot]])[:, 0]
    episode = fit.unrolled.episode_of_step[fit.unrolled.observed.step]
    sums, counts = np.bincount(episode, scores), np.bincount(episode)
    means = sums[counts > 0] / counts[counts > 0]
    return np.asarray(means - means.mean())


def _z_score(terms: Floats) -> float:
    return float(terms.sum() / (np.sqrt(terms @ terms) or 1.0))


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
