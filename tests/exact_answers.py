"""Small models with very rare events, and answers for them in exact fractions that share no code with the planner."""

import itertools
from fractions import Fraction

import numpy as np

from tabular_rl import MDP

# Undiscounted answers are limits of discounted ones. No model here takes anywhere near 1 / GAP steps to settle.
GAP = Fraction(1, 2**800)
# What is left of a limit's error, and far below any quantity that is not 0.
NOTHING = 1e-130


def rare_mdp(seed, *, signs=(-1, 0, 1), rarest=15, ends=0.15, most_actions=3, scales=(0,)):
    """Up to 6 states. Half of the outcomes have probabilities of 1e-6 to `10**-rarest`."""
    rng = np.random.default_rng(seed)
    n_states, n_actions, lines = rng.integers(2, 7), rng.integers(1, most_actions + 1), []
    for state, action in itertools.product(range(n_states), range(n_actions)):
        reward = rng.choice(signs) * rng.uniform(0.5, 1) * 10.0 ** rng.choice(scales)
        count = rng.integers(1, 4)
        weights = np.where(rng.random(count) < 0.5, 10 ** -rng.uniform(6, rarest, count), rng.uniform(0.1, 1, count))
        for weight in weights:
            target = state if rng.random() < 0.2 else rng.integers(n_states)
            lines.append((state, action, target, weight / weights.sum(), reward, rng.random() < ends))
    return MDP.from_outcomes(*zip(*lines, strict=True), n_states=n_states, n_actions=n_actions, initial=0)


def fractions(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array, dtype=float))


def solved(matrix, right):
    """The solution of `x = right + matrix x`."""
    rows = np.column_stack([fractions(np.eye(len(matrix))) - matrix, right])
    for pivot in range(len(rows)):
        rows[pivot] /= rows[pivot, pivot]
        for other in set(range(len(rows))) - {pivot}:
            rows[other] -= rows[other, pivot] * rows[pivot]
    return rows[:, -1]


class ExactModel:
    """A model as dense fractions: (S, A, S) probabilities of `going` on and of `ending`, and (S, A) `rewards`."""

    def __init__(self, mdp):
        outcomes = fractions(np.zeros((2, *mdp.rewards.shape, mdp.n_states)))
        for state, action, target, probability, _, terminated in zip(*mdp.outcome_table(), strict=True):
            outcomes[int(terminated), state, action, target] += Fraction(probability)
        self.going, self.ending = outcomes / outcomes.sum(axis=(0, 3))[:, :, None]
        self.rewards = fractions(mdp.rewards)

    def under(self, probabilities):
        """The same three arrays for a policy, without the axis of actions."""
        weights = fractions(probabilities)
        weights /= weights.sum(axis=1, keepdims=True)
        going, ending = ((weights[:, :, None] * table).sum(axis=1) for table in (self.going, self.ending))
        return going, ending, (weights * self.rewards).sum(axis=1)

    def best_actions(self):
        """Policy iteration at a discount so near 1 that its policy has the best gain and the best bias."""
        states = np.arange(len(self.rewards))
        actions = np.zeros(len(states), dtype=int)
        while True:
            values = solved((1 - GAP) * self.going[states, actions], self.rewards[states, actions])
            q_values = self.rewards + (1 - GAP) * (self.going * values).sum(axis=2)
            if (q_values.max(axis=1) == values).all():
                return actions
            actions = q_values.argmax(axis=1)


def gain_and_bias(going, rewards):
    """The first two terms of `values = gain / (1 - discount) + bias + ...`, as floats."""
    near, far = solved((1 - GAP) * going, rewards), solved((1 - 2 * GAP) * going, rewards)
    terms = ((near - far) * 2 * GAP, 2 * far - near)
    return tuple(np.where(np.abs(term) < NOTHING, 0.0, term).astype(float) for term in terms)


def totals(going, rewards):
    """The undiscounted sums, which are infinite wherever the gain is not 0."""
    gain, bias = gain_and_bias(going, rewards)
    return np.where(gain == 0, bias, np.copysign(np.inf, gain))
