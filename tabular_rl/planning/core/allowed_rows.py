"""A problem without its forbidden rows, for solvers that make many passes over all rows."""

from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Ints, frozen
from tabular_rl.planning.core.problem import Problem


class AllowedRows(NamedTuple):
    """A `problem` of the allowed rows alone, and the old number of each, in rising order."""

    problem: Problem
    source: Ints


def allowed_rows(problem: Problem) -> AllowedRows:
    """The forbidden rows must have no entries, as in a model. The entries are then shared and not copied."""
    source = np.flatnonzero(problem.allowed)
    smaller = problem._replace(
        first_row=frozen(np.searchsorted(source, problem.first_row).astype(np.int32)),
        start=frozen(np.append(problem.start[source], problem.start[-1])),
        ending=frozen(problem.ending[source] if problem.can_end else np.zeros(len(source))),
        reward=frozen(problem.reward[source]),
    )
    return AllowedRows(smaller, source)
