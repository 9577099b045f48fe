"""Iterates on a shortest-path problem until its residuals are small. What that proves is left to `path_bound.py`."""

import functools

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.planning.core.answer import Start
from tabular_rl.planning.core.graph import has_costs
from tabular_rl.planning.core.methods import (
    DEFAULT_METHOD,
    IterativeMethod,
)
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import EPS, Problem
from tabular_rl.planning.discounted.iteration import iterate
from tabular_rl.planning.undiscounted.first_guess import first_guess
from tabular_rl.planning.undiscounted.proper_policies import made_proper

# Residuals of this many roundings of the values are safely within reach.
_REACHABLE_ROUNDINGS = 32


def from_first_guess(problem: Problem, monitor: Monitor, span: float) -> tuple[Floats, Ints]:
    """Values and a policy whose residuals are within about `span`, or rounding. The guess is often good enough."""
    values, rows, is_settled = first_guess(problem, span)
    if is_settled:
        monitor.record(values, rows)
        monitor.step()
        return values, rows
    is_reachable = span > _REACHABLE_ROUNDINGS * EPS * np.abs(values).max()
    return iterated(problem, monitor, Start(values, rows), span=span if is_reachable else None)


def iterated(
    problem: Problem,
    monitor: Monitor,
    start: Start,
    method: IterativeMethod = DEFAULT_METHOD,
    span: float | None = None,
) -> tuple[Floats, Ints]:
    """Iterates until the residuals are within `span`, or down to rounding."""
    # Every loop that is left has a cost, so without costs every policy is proper.
    repair = functools.partial(made_proper, problem) if has_costs(problem) else None
    estimate, _ = iterate(problem, 1.0, monitor, span, start, method, repair)
    return estimate.values, estimate.rows
