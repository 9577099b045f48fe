"""`Discounted`. How its solve stops, and why the bound holds, is in `planning/discounted/iteration.py`.

Without a `tol`, `planning/discounted/refinement.py` then corrects values that are small beside that bound.
"""

from tabular_rl.arrays import Floats
from tabular_rl.planning.chains.fundamental_matrix import FundamentalMatrix
from tabular_rl.planning.core.answer import Answer, Start
from tabular_rl.planning.core.methods import LinearProgram, Method
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import Problem
from tabular_rl.planning.criteria.stationary import StationaryCriterion
from tabular_rl.planning.discounted.iteration import solve_discounted
from tabular_rl.planning.discounted.refinement import refined
from tabular_rl.planning.linear_program.policies import discounted_rows
from tabular_rl.planning.on_demand.iteration import solve_discounted_on_demand
from tabular_rl.planning.on_demand.rows import MadeRows

# Discounted visits shrink with distance from the start, without limit. Resolving those below this would rule out
# iterative methods on every large model.
_NEGLIGIBLE_VISITS = 1e-30


class DiscountedCriterion(StationaryCriterion):
    def solve_problem(
        self, problem: Problem, method: Method, monitor: Monitor, tol: float | None, start: Start
    ) -> Answer:
        discount = self.objective.discount
        if isinstance(method, LinearProgram):
            proposal = Start(rows=discounted_rows(problem, discount))
            answer = solve_discounted(problem, discount, monitor, tol, proposal, method.finish)
        else:
            answer = solve_discounted(problem, discount, monitor, tol, start, method)
        # Without a `tol`, each value must also be accurate at its own scale.
        return refined(problem, discount, answer, monitor) if tol is None else answer

    def solve_on_demand(
        self, source: MadeRows, method: Method, monitor: Monitor, tol: float | None, start: Start
    ) -> Answer:
        return solve_discounted_on_demand(source, self.objective.discount, method, monitor, tol, start)

    def visits(self, chain: Problem, initial: Floats) -> Floats:
        matrix = FundamentalMatrix(chain.discounted(self.objective.discount))
        return matrix.visits(initial, _NEGLIGIBLE_VISITS).values
