"""Tests whether the residuals, or the bits, change over the course of the log."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from tabular_rl.arrays import Floats
from tabular_rl.latent.fitting.detection import Z_THRESHOLD, Suspects, detect, runs_in_time
from tabular_rl.latent.fitting.likelihood import Fit
from tabular_rl.latent.fitting.residuals import Residuals

FEWEST_EPISODES = 40
"""With fewer, a trend cannot be told from chance."""

# Episodes are compared with the others in a run of this many.
_EPISODES_IN_A_RUN = 8
# The slowest cosines over the log. What is faster than these shows between neighbouring episodes.
_COSINES = 4


def drift_z_score(fit: Fit, residuals: Residuals, source: int, suspects: Suspects, rng: np.random.Generator) -> float:
    """The evidence that neighbouring episodes share what the bits leave unexplained, in any direction."""
    runs = runs_in_time(fit.unrolled, source, "episode", suspects)
    episode = fit.unrolled.episode_of_step[fit.unrolled.observed.step[runs.event]]
    return detect(residuals, runs._replace(run=episode // _EPISODES_IN_A_RUN, moment=episode, gap=0), rng).z_score


def trend_z_score(fit: Fit, residuals: Residuals) -> float:
    """The evidence for a slow change, along the bits' effects or the alternatives' features.

    It has no direction to learn and compares distant episodes, so it shows a much fainter drift than `drift_z_score`.
    """
    directions = [*fit.weights.effects.T[fit.active_slots()], *residuals.alternatives.features.T]
    return _slow_z_score([course_of(fit, residuals, direction) for direction in directions])


def follows_time(fit: Fit, slot: int) -> bool:
    """Whether episodes that are near each other in the log have like values of the slot's bits."""
    unrolled, (family, bits) = fit.unrolled, fit.unrolled.template.slots[slot]
    ones = unrolled.of_bits(fit.ones, bits).mean(axis=1)
    if family.per == "step":
        ones = np.bincount(unrolled.episode_of_step, ones) / unrolled.observed.lengths
    ones = ones - ones.mean()
    return max(z_score_of_sum(ones[1:] * ones[:-1]), _slow_z_score([ones])) > Z_THRESHOLD + 1


def course_of(fit: Fit, residuals: Residuals, direction: Floats) -> Floats:
    """For each episode, the sum of its residuals along an (alternatives,) direction, less the mean of those sums.

    Unlike a mean residual, a sum has no bias where an episode's events decide when it ends.
    """
    observed = fit.unrolled.observed
    sums = np.bincount(fit.unrolled.episode_of_step[observed.step], residuals.scores(direction), observed.n_episodes)
    return np.asarray(sums - sums.mean())


def z_score_of_sum(terms: Floats) -> float:
    """About standard normal, if the terms are uncorrelated and have a mean of 0."""
    return float(terms.sum() / (np.sqrt(terms @ terms) or 1.0))


def _slow_z_score(courses: Sequence[Floats]) -> float:
    """For the clearest of the slow cosines in any of the courses, with Bonferroni's correction."""
    if not courses:
        return 0.0
    phase = np.pi * (np.arange(len(courses[0])) + 0.5) / len(courses[0])
    cosines = np.cos(np.outer(np.arange(1, _COSINES + 1), phase))
    z_scores = [abs(z_score_of_sum(cosine * course)) for course in courses for cosine in cosines]
    log_chance = log_ndtr(-max(z_scores)) + np.log(2 * len(z_scores))
    return float(-ndtri_exp(min(log_chance, np.log(0.5))))
