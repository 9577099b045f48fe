"""A controller that tracks its belief in a hidden bit."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tabular_rl.arrays import Array, Ints
from tabular_rl.envs import Observations
from tabular_rl.grading import AnswerKey
from tabular_rl.model import Discounted, Objective
from tabular_rl.planning import solve

if TYPE_CHECKING:
    from tabular_rl.latent import HiddenBit

# Keeps the belief from rounding to 0 or 1, from which no evidence could move it.
_LARGEST_LOG_ODDS = 30.0
# Stands for a value of -inf, which a belief of 0 would turn into NaN.
_LOWEST_VALUE = -1e300
# An action that the log shows on only one side of the bit waits until the other side is less likely than this.
_TOLERATED_DOUBT = 0.05


class BeliefAgent:
    """Weighs the two fitted MDPs' optimal action values by its belief (QMDP; Littman, Cassandra and Kaelbling 1995).

    It takes an action that only one MDP allows once it is 95% sure of that MDP.
    It does not act in order to find out. It is a `Controller`, so it has no exact grade; use `simulate`.

    Args:
        model: A fitted `HiddenContext` or `HiddenRegime`.
        objective: What to solve each MDP for; by default the discount that a learner would use on them.

    Attributes:
        belief: The probability that the bit is 1 for the coming step.
    """

    def __init__(self, model: "HiddenBit", *, objective: Objective | None = None) -> None:
        self.mdps = model.mdps
        self.state_labels, self.action_labels = self.mdps[0].state_labels, self.mdps[0].action_labels
        self._evidence = model.step_evidence()
        self._prior, self._switching = model.prior, model.switching
        if objective is None:
            objective = Discounted(max(AnswerKey(mdp).learning_discount for mdp in self.mdps))
        q_values = np.maximum([solve(mdp, objective).q_values for mdp in self.mdps], _LOWEST_VALUE)
        self._is_forbidden = ~np.array([mdp.action_mask for mdp in self.mdps])
        # Where a side's log lacks an action, it counts as that side's worst.
        worst = np.where(self._is_forbidden, -_LOWEST_VALUE, q_values).min(axis=2, keepdims=True)
        self._q_values = np.where(self._is_forbidden, worst, q_values)
        self._observations = Observations(self.mdps[0].n_states)
        self.belief = self._prior

    def reset(self) -> None:
        """Goes back to the prior. Call it at the start of each episode."""
        self.belief = self._prior

    def act(self, state: int) -> int:
        """The best action in `state` under the current belief."""
        return self._best_action(int(self._observations.states(state)), self.belief)

    def observe(self, state: int, action: int, reward: float, next_state: int, terminated: bool) -> None:
        """Updates the belief with a step."""
        evidence = self._evidence(int(state), int(action), float(reward), int(next_state), bool(terminated))
        self.belief = self._next_belief(self.belief, evidence)

    def _best_action(self, state: int, belief: float) -> int:
        values = (1 - belief) * self._q_values[0, state] + belief * self._q_values[1, state]
        doubt = (1 - belief) * self._is_forbidden[0, state] + belief * self._is_forbidden[1, state]
        return int(np.where(doubt <= max(doubt.min(), _TOLERATED_DOUBT), values, -np.inf).argmax())

    def _next_belief(self, belief: float, evidence: float) -> float:
        """Bayes' rule for a step with the log likelihood ratio `evidence`, then the chance of a switch."""
        log_odds = math.log(belief / (1 - belief)) + evidence
        log_odds = min(max(log_odds, -_LARGEST_LOG_ODDS), _LARGEST_LOG_ODDS)
        posterior = 1 / (1 + math.exp(-log_odds))
        return (1 - posterior) * self._switching[0] + posterior * (1 - self._switching[1])

    def predict(
        self,
        observation: ArrayLike,
        state: tuple[Array, ...] | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = True,
    ) -> tuple[Ints, tuple[Array, ...]]:
        """Stable-Baselines3's convention, which shows no rewards, so that only transitions count.

        Args:
            observation: A state, or one for each copy of a vector environment.
            state: What the last call returned beside the action: each copy's belief, state and action.
            episode_start: Whether each observation is the first of its episode.
            deterministic: Ignored, since it never explores.
        """
        states = self._observations.states(observation)
        beliefs = np.full(states.size, self._prior)
        if state is not None:
            is_first = np.broadcast_to(np.asarray(episode_start, dtype=bool).ravel(), states.size)
            for copy in np.flatnonzero(~is_first):
                belief, previous, action = (part[copy].item() for part in state)
                evidence = self._evidence(previous, action, math.nan, int(states.flat[copy]), False)
                beliefs[copy] = self._next_belief(belief, evidence)
        actions = np.array([self._best_action(*pair) for pair in zip(states.ravel().tolist(), beliefs, strict=True)])
        return actions.reshape(states.shape)[()], (beliefs, states.flatten(), actions)
