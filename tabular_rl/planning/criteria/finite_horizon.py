"""`FiniteHorizon`, under which values and the best policy depend on the step. Its solver is in `horizon/`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tabular_rl.arrays import Floats, frozen
from tabular_rl.model import MDP, FiniteHorizon, Policy
from tabular_rl.planning.action_gaps import TIE, shortfalls
from tabular_rl.planning.core.answer import Start
from tabular_rl.planning.core.bellman import look_ahead
from tabular_rl.planning.core.methods import Method
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import is_stored, problem_of
from tabular_rl.planning.criteria.protocol import Gaps, Result
from tabular_rl.planning.horizon.backward_induction import step_rounding
from tabular_rl.planning.horizon.forward import distributions_by_step
from tabular_rl.planning.horizon.values import best_plan, best_values, policy_values
from tabular_rl.planning.linear_program.flows import FlowConstraints, horizon_flows
from tabular_rl.planning.on_demand.sources import source_of
from tabular_rl.planning.variance import variance_over_horizon


@dataclass(frozen=True)
class FiniteHorizonCriterion:
    objective: FiniteHorizon

    def solve(self, mdp: MDP, method: Method, monitor: Monitor, tol: float | None, start: Start) -> Result:
        """Backward induction, whatever the method and the start."""
        steps = self.objective.steps
        values, actions, bound = best_plan(mdp, self.objective, monitor, every_step=monitor.keeps_trace)
        if monitor.keeps_trace:
            for step in reversed(range(steps)):
                monitor.record(values[step], np.arange(mdp.n_states) * mdp.n_actions + actions[step])
        return Result(
            Policy.from_actions(actions, mdp.n_actions).named_as(mdp),
            frozen(values[0]),
            bound,
            next_values=values[1],
            # Each step rounds the values on its two sides, and the bound is doubled to cover the policy.
            relative_error=4 * step_rounding(problem_of(mdp)) * steps if is_stored(mdp) else np.inf,
            method="backward_induction",
        )

    def evaluate(self, mdp: MDP, policy: Policy, tol: float | None = None) -> Result:
        values, bound = policy_values(mdp, self.objective, policy)
        return Result(policy, frozen(values[0]), bound, next_values=values[1])

    def optimal_values(self, mdp: MDP) -> Floats:
        return np.asarray(best_values(mdp, self.objective)[0])

    def values_by_step(self, mdp: MDP, policy: Policy | None) -> Floats:
        if policy is None:
            values = best_values(mdp, self.objective, every_step=True)
        else:
            values, _ = policy_values(mdp, self.objective, policy, every_step=True)
        return values[: self.objective.steps + 1]

    def look_ahead(self, mdp: MDP, later: Floats) -> Floats:
        if self.objective.steps == 0:  # No action is taken, so none changes the value.
            return np.repeat(later[:, None], mdp.n_actions, axis=1)
        return look_ahead(source_of(mdp), later, self.objective.discount).reshape(mdp.action_mask.shape)

    def action_gaps(self, mdp: MDP, policy: Policy, q_values: Floats, error_bound: float) -> Gaps:
        if not is_stored(mdp):
            return Gaps(shortfalls(q_values, 2 * error_bound))
        noise = TIE * (np.abs(q_values.max(axis=1, keepdims=True)) + np.abs(mdp.rewards))
        return Gaps(shortfalls(q_values, noise))

    def occupancy(self, mdp: MDP, policy: Policy) -> Floats:
        total = np.zeros(mdp.n_states)
        for step, distribution in enumerate(distributions_by_step(mdp, policy, self.objective.steps)):
            total += self.objective.discount**step * distribution
        return total

    def state_action_occupancy(self, mdp: MDP, policy: Policy) -> Floats:
        if policy.horizon is None:
            return np.asarray(self.occupancy(mdp, policy)[:, None] * policy.probabilities)
        total = np.zeros(mdp.action_mask.shape)
        for step, distribution in enumerate(distributions_by_step(mdp, policy, self.objective.steps)):
            total += self.objective.discount**step * distribution[:, None] * policy.at(step).probabilities
        return total

    def flow_constraints(self, mdp: MDP) -> FlowConstraints:
        return horizon_flows(problem_of(mdp), self.objective.steps, self.objective.discount, mdp.initial)

    def return_variance(self, mdp: MDP, policy: Policy) -> Floats:
        return variance_over_horizon(mdp, policy, self.objective, self.values_by_step(mdp, policy))

    def with_terminal_values(self, change: Callable[[Floats], Floats]) -> "FiniteHorizonCriterion":
        if self.objective.terminal_values is None:
            return self
        changed = change(np.array(self.objective.terminal_values))
        return FiniteHorizonCriterion(replace(self.objective, terminal_values=changed))
