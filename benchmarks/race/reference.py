"""The optimal values by SciPy alone, and how far an answer is from them.

Under the total objective, every step before the end must have a cost. Under the average, every state must have the same
optimal gain.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

TOL = 1e-6
# From an answer that is nearly right, a few are enough. The average objective starts from nothing.
MOST_IMPROVEMENTS = 500
# Keeps the average objective's equations solvable if a policy has several closed classes, and moves no gain visibly.
NEARLY_ONE = 1 - 1e-14


class Reference:
    """`values` are optimal. Under the average objective they are the bias, and under a horizon the second step's."""

    def __init__(self, model, values):
        self.model, self.values = model, values
        self.matrix = model.transitions.reshape(-1, len(values))
        self.states = np.arange(len(values))

    @classmethod
    def solved(cls, model, guess):
        """By backward induction, or by policy iteration from a guess at the values."""
        zeros = np.zeros(len(model.rewards))
        if model.objective == "horizon":
            reference = cls(model, zeros if model.terminal_values is None else model.terminal_values)
            for _ in range(model.steps - 1):
                reference.values = reference.q_values().max(axis=1)
        else:
            reference = cls(model, zeros if model.objective == "average" else guess)
            reference.iterate_policies()
        return reference

    def q_values(self):
        return self.model.rewards + self.model.discount * (self.matrix @ self.values).reshape(self.model.rewards.shape)

    def most_steps(self):
        """How many times an error in one step can count."""
        if self.model.objective == "total":
            return self.values.min() / self.model.rewards[self.model.rewards < 0].max()
        return 1 / (1 - self.model.discount) if self.model.objective == "discounted" else 1

    def iterate_policies(self):
        actions = self.q_values().argmax(axis=1)
        for _ in range(MOST_IMPROVEMENTS):
            self.values = self.evaluate(actions, self.model.rewards[self.states, actions], self.values)
            if self.model.objective == "average":
                self.values[0] = 0.0
            q = self.q_values()
            rounding = 4 * np.spacing(np.abs(self.values))
            improves = q.max(axis=1) - q[self.states, actions] > np.maximum(TOL / 20 / self.most_steps(), rounding)
            if not improves.any():
                return
            actions = np.where(improves, q.argmax(axis=1), actions)
        raise AssertionError("the reference's policy iteration did not end")

    def evaluate(self, actions, rewards, guess):
        """A policy's values for those rewards. Under the average, its bias, with the gain in place of state 0's."""
        chain = sparse.csr_matrix(self.matrix[self.states * self.model.rewards.shape[1] + actions], dtype=np.longdouble)
        weights = self.model.discount / (chain @ np.ones(len(actions)))
        if self.model.objective == "total":
            weights[self.model.rewards.max(axis=1) == 0] = 0  # The ends.
        if self.model.objective == "average":
            weights *= NEARLY_ONE
        system = sparse.eye(len(actions)) - sparse.diags(weights) @ chain
        if self.model.objective == "average":
            system = sparse.hstack([np.ones((len(actions), 1)), system[:, 1:]])
        return refined_solution(system.tocsr(), rewards, guess)

    def error(self, answer):
        """The most by which the values, or those of the policy, miss the optimum. It may overstate below `TOL`."""
        q = self.q_values()
        best = q.max(axis=1)
        optimal = best - self.values if self.model.objective == "average" else best
        error = 0.0 if answer.values is None else np.abs(answer.values - optimal).max()
        if answer.actions is not None and error <= TOL:
            error = max(error, self.loss(answer.actions, best - q[self.states, answer.actions]))
        return error

    def loss(self, actions, gaps):
        """What a policy loses, which is its own value with the gaps as rewards."""
        bound = gaps.max() * self.most_steps()
        if bound <= TOL or bound == np.inf or self.model.objective == "horizon":
            return bound
        losses = self.evaluate(actions, gaps, np.zeros(len(gaps)))
        return losses[0] if self.model.objective == "average" else losses.max()


def refined_solution(system, right, guess):
    """Iterative refinement with residuals in extended precision, by GMRES or, once that stalls, an LU factorisation."""
    rounded, solution, factors = system.astype(float), guess.astype(np.longdouble), None
    for _ in range(3):
        residual = (right - system @ solution).astype(float)
        if factors is None:
            step, failed = linalg.gmres(rounded, residual, rtol=1e-5, restart=20, maxiter=25)
            factors = linalg.splu(rounded.tocsc()) if failed else None
        solution += step if factors is None else factors.solve(residual)
    return solution.astype(float)
