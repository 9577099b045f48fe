"""The answer key of one environment: everything about grading that does not depend on the agent."""

import math
from functools import cached_property

import numpy as np

from tabular_rl.model import MDP, Average, Discounted, FiniteHorizon, Objective, Policy, Total
from tabular_rl.planning import Evaluation, Solution, evaluate, solve
from tabular_rl.planning.analysis import can_terminate
from tabular_rl.planning.finite_horizon import optimal_values
from tabular_rl.planning.problem import chain_of, problem_of
from tabular_rl.planning.run import Run
from tabular_rl.planning.solution import expectation
from tabular_rl.planning.solver import checked_task
from tabular_rl.planning.total import solve_total

DEFAULT_DISCOUNT = 0.99


def graded_objective(mdp: MDP, objective: Objective | None = None) -> Objective:
    """The given objective, or else the model's discount, or 0.99 where that is 1."""
    if objective is None:
        return Discounted(mdp.discount if mdp.discount < 1 else DEFAULT_DISCOUNT)
    return checked_task(mdp, objective)[1]


def as_played(policy: Policy, steps: int | None) -> Policy:
    """A policy for `steps` steps. One that covers fewer starts over; with no limit, its first step stands for it."""
    if policy.horizon is None or (steps is not None and steps <= policy.horizon):
        return policy
    if steps is None:
        return policy.at(0)
    cycle = np.arange(steps) % policy.horizon
    if policy.is_deterministic:
        return Policy.from_actions(policy.actions[cycle], policy.n_actions)
    return Policy(policy.probabilities[cycle])


class AnswerKey:
    """Solves a model once, so that many policies can be graded against it. Pass it to `grade` as the environment."""

    def __init__(self, mdp: MDP, objective: Objective | None = None) -> None:
        self.mdp, self.objective = mdp, graded_objective(mdp, objective)

    @cached_property
    def solution(self) -> Solution:
        return solve(self.mdp, self.objective)

    def evaluation(self, policy: Policy) -> Evaluation:
        steps = self.objective.steps if isinstance(self.objective, FiniteHorizon) else None
        return evaluate(self.mdp, as_played(policy, steps), self.objective, on_invalid="random")

    def gap(self, result: Evaluation) -> float:
        """What a policy loses; exactly 0 where the error bounds cannot tell it from the optimum."""
        best = self.solution
        if best.value == -math.inf:  # Some starts are doomed, which hides how the policy does from the others.
            return math.nan
        is_optimal = result.value >= best.value - best.error_bound - result.error_bound
        return 0.0 if is_optimal else best.value - result.value

    @cached_property
    def _baseline_gap(self) -> float:
        """The gap that scores 0: that of the better of the uniform and the lower-median constant-action policy."""
        mdp = self.mdp
        constant = (
            Policy.from_actions(np.full(mdp.n_states, action), mdp.n_actions) for action in range(mdp.n_actions)
        )
        gaps = sorted(self.gap(self.evaluation(policy)) for policy in constant)
        baselines = (self.gap(self.evaluation(Policy.uniform(mdp))), gaps[len(gaps) // 2])
        return min(baselines) or max(baselines)  # A baseline that is itself optimal gives no scale.

    def score(self, gap: float) -> float:
        if math.isnan(gap):
            return gap
        if gap == 0 or self._baseline_gap == 0:
            return float(gap == 0)
        return 1 - gap / self._baseline_gap if math.isfinite(self._baseline_gap) else math.nan

    @cached_property
    def has_episodes(self) -> bool:
        return self.mdp.time_limit is not None or can_terminate(self.mdp)

    def episode_return(self, policy: Policy | None) -> float:
        """The expected undiscounted return within the time limit of a policy, or with none the best there is."""
        mdp, limit = self.mdp, self.mdp.time_limit
        if not self.has_episodes:
            return math.nan
        if limit is not None and policy is None:
            return expectation(mdp.initial, optimal_values(mdp, FiniteHorizon(limit))[0])
        if limit is not None:
            return evaluate(mdp, as_played(policy, limit), FiniteHorizon(limit)).value  # type: ignore[arg-type]
        problem = problem_of(mdp) if policy is None else chain_of(mdp, policy.at(0))
        return expectation(mdp.initial, solve_total(problem, Run()).values)

    def gain(self, policy: Policy | None) -> float:
        """The long-run reward per step where episodes cannot end, and otherwise NaN."""
        if self.has_episodes:
            return math.nan
        return (solve(self.mdp, Average()) if policy is None else evaluate(self.mdp, policy.at(0), Average())).value

    @cached_property
    def optimal_episode_return(self) -> float:
        return self.episode_return(None)

    @cached_property
    def optimal_gain(self) -> float:
        return self.gain(None)

    @property
    def learning_discount(self) -> float:
        """The discount that agents train with unless they are told otherwise."""
        discount = 1.0 if isinstance(self.objective, Total | Average) else self.objective.discount
        return discount if discount < 1 else DEFAULT_DISCOUNT
