"""The events of a model in which no two bits act on the same one.

An event then has just two distributions, so its bit's evidence is a look-up that does not depend on the other bits.
"""

import numpy as np

from tabular_rl.arrays import Array, Floats, Ints, sums_by
from tabular_rl.jit import kernel
from tabular_rl.latent.inference.expectations import EventCounts
from tabular_rl.latent.structure.template import Weights
from tabular_rl.latent.structure.unrolled import NO_NODE, Unrolled


class SeparableEvents:
    """A quicker `EventOdds`, with the same methods. Its `values` may also be probabilities of a 1."""

    def __init__(self, unrolled: Unrolled) -> None:
        self._unrolled, self._alternatives = unrolled, unrolled.template.alternatives
        self._drawn = unrolled.observed.alternative
        self._seen = np.bincount(self._drawn, minlength=len(self._alternatives))

    def reset(self, weights: Weights, values: Array) -> None:
        self._log_if_0 = self._alternatives.log_softmax(weights.base)
        self._log_if_1 = self._alternatives.log_softmax(weights.base[:, None] + weights.effects)
        self._log_ratios = np.ascontiguousarray(self._log_if_1.T - self._log_if_0)

    def evidence(self, slot: int, values: Array, out: Floats) -> None:
        _add_by_node(self._unrolled.acting_nodes[slot], self._drawn, self._log_ratios[slot], out)

    def change(self, slot: int, old_values: Array, values: Array) -> None:
        """There is nothing to follow."""

    def counts(self, values: Array) -> EventCounts:
        by_slot = np.zeros(self._log_ratios.shape)
        for nodes, out in zip(self._unrolled.acting_nodes, by_slot, strict=True):
            _add_by_alternative(nodes, self._drawn, values, out)
        seen_if_1, totals = by_slot.T, self._alternatives.totals
        predicted_if_1 = totals(seen_if_1) * np.exp(self._log_if_1)
        predicted_if_0 = totals(self._seen - seen_if_1.sum(axis=1)) * np.exp(self._log_if_0)
        predicted = predicted_if_0 + predicted_if_1.sum(axis=1)
        return EventCounts(np.column_stack([self._seen, seen_if_1]), np.column_stack([predicted, predicted_if_1]))

    def log_likelihoods(self, values: Array) -> Floats:
        observed, by_event = self._unrolled.observed, self._log_if_0[self._drawn]
        for nodes, log_ratios in zip(self._unrolled.acting_nodes, self._log_ratios, strict=True):
            by_event += values[nodes] * log_ratios[self._drawn]
        return sums_by(self._unrolled.episode_of_step[observed.step], by_event, observed.n_episodes)


@kernel()
def _add_by_node(nodes: Ints, drawn: Ints, by_alternative: Floats, out: Floats) -> None:
    for event in range(len(nodes)):
        if nodes[event] != NO_NODE:
            out[nodes[event]] += by_alternative[drawn[event]]


@kernel()
def _add_by_alternative(nodes: Ints, drawn: Ints, by_node: Array, out: Floats) -> None:
    for event in range(len(nodes)):
        out[drawn[event]] += by_node[nodes[event]]
