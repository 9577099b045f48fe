"""`Average`, whose solver is in `undiscounted/average.py`. Its values are gains."""

from tabular_rl.arrays import Floats
from tabular_rl.model import MDP, Policy
from tabular_rl.planning.action_gaps import gain_and_bias_gaps
from tabular_rl.planning.chains.long_run import LongRun
from tabular_rl.planning.core.answer import Answer, Start
from tabular_rl.planning.core.bellman import look_ahead
from tabular_rl.planning.core.methods import Method
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import Problem, problem_of, rows_of
from tabular_rl.planning.criteria.protocol import Gaps
from tabular_rl.planning.criteria.stationary import StationaryCriterion
from tabular_rl.planning.linear_program.flows import FlowConstraints, average_flows
from tabular_rl.planning.on_demand.rows import MadeRows
from tabular_rl.planning.on_demand.sources import source_of
from tabular_rl.planning.on_demand.undiscounted import solve_average_on_demand
from tabular_rl.planning.undiscounted.average import solve_average


class AverageCriterion(StationaryCriterion):
    def solve_problem(
        self, problem: Problem, method: Method, monitor: Monitor, tol: float | None, start: Start
    ) -> Answer:
        best = solve_average(problem, monitor, tol, start, method)
        return Answer(best.gain, best.rows, float(best.errors.max()), best.bias)

    def solve_on_demand(
        self, source: MadeRows, method: Method, monitor: Monitor, tol: float | None, start: Start
    ) -> Answer:
        return solve_average_on_demand(source, method, monitor, tol, start)

    def visits(self, chain: Problem, initial: Floats) -> Floats:
        share_of_steps, _ = LongRun(chain).distribution(initial)
        return share_of_steps

    def look_ahead(self, mdp: MDP, later: Floats) -> Floats:
        """The expected next gain. One step's reward makes no difference to a long-run average."""
        return look_ahead(source_of(mdp).unpaid(), later, 1.0).reshape(mdp.action_mask.shape)

    def action_gaps(self, mdp: MDP, policy: Policy, q_values: Floats, error_bound: float) -> Gaps:
        gain_gaps, bias_gaps = gain_and_bias_gaps(problem_of(mdp), rows_of(mdp, policy))
        return Gaps(gain_gaps.reshape(q_values.shape), bias_gaps.reshape(q_values.shape))

    def flow_constraints(self, mdp: MDP) -> FlowConstraints:
        return average_flows(problem_of(mdp), mdp.initial)

    def return_variance(self, mdp: MDP, policy: Policy) -> Floats:
        raise ValueError("Average() has no return; use a discount, a horizon or Total()")
