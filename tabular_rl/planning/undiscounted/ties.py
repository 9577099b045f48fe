"""Which actions count as equally good under the average reward. See "Action gaps and ties" in docs/bounds.md."""

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.planning.arithmetic.fixed_point import RESOLUTION
from tabular_rl.planning.core.bellman import best_rows
from tabular_rl.planning.core.problem import EPS, Problem
from tabular_rl.planning.undiscounted.precise_iteration import LEAST_GAIN

TIE = 1024 * EPS
"""Gains or biases that differ by this share of their size may be equal but for rounding."""
# But biases of 1e15 that differ by 1 are not tied: a tie is at most this share of what one step changes.
_WIDEST_TIE = 1e-6


def widths_of_ties(values: Floats, step_size: Floats) -> Floats:
    """For each state, the largest difference from its value that counts as a tie.

    `step_size` is the state's absolute reward, plus the mean absolute change in value.
    """
    return np.asarray(np.minimum(TIE * (np.abs(values) + step_size), _WIDEST_TIE * step_size))


def possibly_best(
    problem: Problem, advantages: Floats, errors: Floats, noise: Floats | float = 0.0
) -> tuple[Bools, Ints]:
    """The rows whose advantage may be within (S,) `noise` of their state's highest, and the surest of each state."""
    margin = LEAST_GAIN * errors + RESOLUTION
    at_least = advantages - margin
    choice = best_rows(problem, at_least)
    to_reach = at_least[choice] - noise
    return advantages + margin >= np.repeat(to_reach, np.diff(problem.first_row)), choice
