"""`Total`, whose solver is in `undiscounted/total.py`."""

import numpy as np

from tabular_rl.arrays import Floats
from tabular_rl.planning.chains.long_run import LongRun
from tabular_rl.planning.core.answer import Answer, Start
from tabular_rl.planning.core.graph import UNREACHED
from tabular_rl.planning.core.methods import Method
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import Problem
from tabular_rl.planning.criteria.stationary import StationaryCriterion
from tabular_rl.planning.on_demand.rows import MadeRows
from tabular_rl.planning.on_demand.undiscounted import solve_total_on_demand
from tabular_rl.planning.undiscounted.total import solve_total


class TotalCriterion(StationaryCriterion):
    def solve_problem(
        self, problem: Problem, method: Method, monitor: Monitor, tol: float | None, start: Start
    ) -> Answer:
        return solve_total(problem, monitor, start, method, tol)

    def solve_on_demand(
        self, source: MadeRows, method: Method, monitor: Monitor, tol: float | None, start: Start
    ) -> Answer:
        return solve_total_on_demand(source, method, monitor, start)

    def visits(self, chain: Problem, initial: Floats) -> Floats:
        long_run = LongRun(chain)
        _, transient_visits = long_run.distribution(initial)
        is_transient = long_run.component == UNREACHED
        return np.where(is_transient, transient_visits, np.inf)
