"""The best gain of every state, with a proof that holds however rarely parts of the model communicate.

Each maximal end component has one best gain. Choosing the component to settle in is then a shortest-path problem.
See "The gain bound" in docs/bounds.md.
"""

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.planning.arithmetic.fixed_point import FixedPoint
from tabular_rl.planning.chains.fundamental_matrix import FundamentalMatrix
from tabular_rl.planning.chains.long_run import LongRun
from tabular_rl.planning.chains.precise_values import refine
from tabular_rl.planning.core.end_components import end_components, per_state, top_members
from tabular_rl.planning.core.errors import StateError, renumbered
from tabular_rl.planning.core.graph import UNREACHED, can_end_under
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import ENDED, Problem
from tabular_rl.planning.undiscounted.precise_iteration import improved, sensitivity
from tabular_rl.planning.undiscounted.quotient import collapse, lifted_rows
from tabular_rl.planning.undiscounted.routing import Routing
from tabular_rl.planning.undiscounted.shortest_path import solve_shortest_path

# Every bound on a gain is this much higher than it need be, which keeps the proof's residuals clear of underflow.
UNDERFLOW_MARGIN = 1e-220


def best_gains(
    problem: Problem, rows: Ints, rates: Floats, enough: Floats, monitor: Monitor, tol: float | None
) -> tuple[Floats, Ints]:
    """An upper bound on each state's best gain, and a policy that comes within rounding of it, or within `tol`.

    Args:
        problem: The problem.
        rows: A policy to start from.
        rates: Upper bounds on `reward + P h - h` of every row, for any `h`.
        enough: (S,) gains that are as good as those of `rows`. A component that cannot exceed them is not searched.
        monitor: Counts the iterations of the search.
        tol: As for `solve_shortest_path`.
    """
    component, inside = end_components(problem, problem.allowed)
    of_row = component[problem.owners()[inside]]
    odoni_bounds = np.minimum(_greatest(of_row, rates[inside]), _greatest(of_row, problem.reward[inside]))
    bounds: Floats = np.asarray(odoni_bounds + problem.reward_error + UNDERFLOW_MARGIN)
    best_rows = np.where(component == UNREACHED, ENDED, rows)
    if not (per_state(component, bounds, outside=-np.inf) <= enough).all():
        search = _ComponentSearch(problem, component, inside)
        search.run(rows, monitor)
        bounds, best_rows = search.upper_bounds(), search.best_rows

    # In the quotient, the only reward is a component's best gain, for settling in it.
    every_state = np.ones(problem.n_states, dtype=bool)
    quotient = collapse(problem.unpaid(), every_state, problem.allowed & ~inside, component, bounds)
    with renumbered(quotient.name):
        solved = solve_shortest_path(quotient.problem, monitor.aside(), tol=tol)

    chosen = quotient.source[solved.rows]
    settles = chosen[quotient.name] == ENDED
    staying_rows = np.where(settles, best_rows, ENDED)
    upper_bounds = (solved.values + solved.errors)[quotient.name]
    return upper_bounds, lifted_rows(problem, chosen, inside, staying_rows, rows)


def _greatest(component: Ints, numbers: Floats) -> Floats:
    """The greatest of the numbers in each component."""
    greatest = np.full(component.max(initial=UNREACHED) + 1, -np.inf)
    np.maximum.at(greatest, component, numbers)
    return greatest


class _ComponentSearch:
    """Finds each end component's best gain by Dinkelbach's method.

    Given a level, it solves the optimal stopping problem in which each step pays its reward less the level. If policy
    iteration finds a policy that never stops, that has a recurrent class with a higher gain, which is the next level.
    If it converges, no policy's gain exceeds the level.

    Attributes:
        best_rows: The policy within the best class of each component, and `ENDED` in all other states.
    """

    def __init__(self, problem: Problem, component: Ints, inside: Bools) -> None:
        self._component = component
        self._levels = np.full(component.max() + 1, -np.inf)
        self._reward_error = problem.reward_error
        self.best_rows = np.full(problem.n_states, ENDED)

        # The stopping problem gives each state one more row, its last, which ends the episode and pays nothing.
        self._source = np.insert(np.arange(len(inside)), problem.first_row[1:], ENDED)
        self._stopping = problem.rebuilt(problem.first_row + np.arange(problem.n_states + 1), self._source)
        self._stop_rows = self._stopping.first_row[1:].astype(np.int64) - 1
        self._inside = (self._source != ENDED) & inside[self._source]
        self._row_component = component[self._stopping.owners()]

        # Raised rewards cover the change in any policy's stationary distribution that rounding stands for.
        self._share = sensitivity(self._stopping)
        reward = np.where(self._inside, self._stopping.reward, 0.0)
        self._raised_reward = reward + 2 * self._share * np.abs(reward)

    def run(self, rows: Ints, monitor: Monitor) -> None:
        """Searches from the problem's policy `rows`."""
        self._iterate(self._raise_levels(self._kept_inside(rows)), monitor)

    def upper_bounds(self) -> Floats:
        """After `run`, a bound on each component's best gain, which is also at most its largest reward."""
        largest_reward = _greatest(self._row_component[self._inside], self._raised_reward[self._inside])
        proved = self._levels + self._share * np.abs(self._levels)
        return np.asarray(np.minimum(proved, largest_reward) + self._reward_error)

    def _kept_inside(self, rows: Ints) -> Ints:
        """The policy in the stopping problem's rows, changed to stay in each component and to stop elsewhere."""
        rows = rows + np.arange(len(rows))  # Each earlier state has one more row.
        inside_numbers = np.where(self._inside, np.arange(len(self._inside)), 0)
        last_inside = np.maximum.reduceat(inside_numbers, self._stopping.first_row[:-1])
        replacement = np.where(self._component == UNREACHED, self._stop_rows, last_inside)
        return np.where(self._inside[rows], rows, replacement)

    def _iterate(self, rows: Ints, monitor: Monitor) -> None:
        """Policy iteration from a policy that stops, raising the levels whenever it finds one that does not."""
        values = FixedPoint.zeros(len(rows))
        is_direct = False
        restart_levels = np.full_like(self._levels, -np.inf)
        while True:
            problem = self._less_levels()
            chain = problem.chain(rows)
            matrix = FundamentalMatrix(chain, direct=is_direct)
            try:
                refine(chain, matrix, values)
            except StateError:
                # It overflows in a trap, which raises the level if it pays more. Stopping at once cannot overflow.
                trapped = Routing(problem).to_best_trap(rows)
                if not can_end_under(problem, trapped).all():
                    self._raise_levels(trapped)
                if np.array_equal(self._levels, restart_levels):
                    raise
                rows, values, restart_levels = self._stop_rows, FixedPoint.zeros(len(rows)), self._levels.copy()
                continue
            is_direct = matrix.is_direct
            monitor.step()
            better = improved(problem, rows, values)
            if (better == rows).all():
                return
            rows = better if can_end_under(problem, better).all() else self._raise_levels(better)

    def _less_levels(self) -> Problem:
        """The stopping problem at the current levels. Rows that leave their component are forbidden."""
        excess = self._raised_reward - per_state(self._row_component, self._levels)
        excess[~self._inside] = -np.inf
        excess[self._stop_rows] = 0.0
        return self._stopping.paying(excess)

    def _raise_levels(self, rows: Ints) -> Ints:
        """Raises the levels to the gains of the policy's recurrent classes. Returns it with a stop in each class."""
        long_run = LongRun(self._stopping.chain(rows))
        reward = self._raised_reward[rows]
        gains, errors = long_run.class_gains(reward)
        # With this margin a level always rises, so a class that only rounding puts above it is not found twice.
        margins = errors + self._share * long_run.class_gains(np.abs(reward)).values + UNDERFLOW_MARGIN

        component_of_class = self._component[long_run.references]
        best_classes = top_members(component_of_class, gains)
        components = component_of_class[best_classes]
        old_levels = self._levels[components]
        self._levels[components] = np.maximum(old_levels, gains[best_classes]) + margins[best_classes]

        is_new_best = gains[best_classes] > old_levels
        self.best_rows[np.isin(self._component, components[is_new_best])] = ENDED
        members = np.isin(long_run.component, best_classes[is_new_best])
        self.best_rows[members] = self._source[rows[members]]

        stopped = rows.copy()
        stopped[long_run.references] = self._stop_rows[long_run.references]
        return stopped
