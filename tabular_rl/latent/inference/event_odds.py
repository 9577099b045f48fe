"""The odds of every alternative of every event, under the present values of the bits.

Changing one bit multiplies the odds by that slot's odds ratios. So finding or changing a bit's evidence never reads
the other bits, and a sweep over all of them takes time in proportion to their number.
"""

from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.jit import in_threads, inline, kernel
from tabular_rl.latent.inference.expectations import EventCounts
from tabular_rl.latent.structure.template import Weights
from tabular_rl.latent.structure.unrolled import NO_NODE, Unrolled


class _Events(NamedTuple):
    """Event `n` has `odds[first_entry[n]:first_entry[n + 1]]`, for the alternatives from `first_alternative[n]` on."""

    first_entry: Ints
    first_alternative: Ints
    alternative: Ints
    odds: Floats


class EventOdds:
    """`values` always means an int8 for each node, with one more, a 0, for `NO_NODE`."""

    def __init__(self, unrolled: Unrolled) -> None:
        self._unrolled = unrolled
        alternatives, drawn = unrolled.template.alternatives, unrolled.observed.alternative
        first_entry = np.append(0, np.cumsum(alternatives.width[drawn]))
        first_alternative = alternatives.group_start[alternatives.group[drawn]]
        self._events = _Events(first_entry, first_alternative, drawn, np.empty(first_entry[-1]))
        self._first_events = unrolled.observed.first_events()

    def reset(self, weights: Weights, values: Ints) -> None:
        self._effects = np.ascontiguousarray(weights.effects.T)
        # For a bit that is now 0, and for one that is now 1: what changing it does to each alternative's odds.
        self._ratios = np.exp(np.stack([self._effects, -self._effects], axis=1))
        base_odds = np.exp(self._unrolled.template.alternatives.log_softmax(weights.base))
        arguments = self._events, self._unrolled.acting_nodes, values, base_odds, self._ratios
        in_threads(_reset, len(self._events.alternative), len(self._events.odds) * len(self._ratios), *arguments)

    def evidence(self, slot: int, values: Ints, out: Floats) -> None:
        """Adds to `out`, for each node that fills `slot`, the log-odds of a 1 that its events give."""
        nodes = self._unrolled.acting_nodes[slot]
        arguments = self._first_events, self._events, nodes, values, self._effects[slot], self._ratios[slot], out
        in_threads(_add_evidence, self._unrolled.observed.n_episodes, 5 * len(self._events.odds), *arguments)

    def gains_of_flipping(self, one: int, other: int, values: Ints) -> Floats:
        """(episodes,) what flipping the nodes of two slots together would add to the log-probability of the events."""
        gains, pair = np.zeros(self._unrolled.observed.n_episodes), [one, other]
        nodes = self._unrolled.acting_nodes[one], self._unrolled.acting_nodes[other]
        arguments = self._first_events, self._events, *nodes, values, self._ratios[pair], gains
        in_threads(_add_gains, len(gains), 5 * len(self._events.odds), *arguments)
        return gains

    def change(self, slot: int, old_values: Ints, values: Ints) -> None:
        """Follows a change to nodes that fill `slot`."""
        _change(self._events, self._unrolled.acting_nodes[slot], old_values, values, self._ratios[slot])

    def counts(self, values: Ints) -> EventCounts:
        observed, predicted = np.zeros((2, 1 + len(self._ratios), len(self._unrolled.template.alternatives)))
        _count(self._events, self._unrolled.acting_nodes, values, observed, predicted)
        return EventCounts(observed.T, predicted.T)

    def log_likelihoods(self, values: Ints) -> Floats:
        """(episodes,) the log-probability of the events, under the values that the odds have followed."""
        first_entry, first_alternative, alternative, odds = self._events
        drawn = odds[first_entry[:-1] + alternative - first_alternative]
        running = np.cumsum(np.log(drawn / np.add.reduceat(odds, first_entry[:-1])))
        return np.diff(np.append(0, running)[self._first_events])


@inline()
def _multiply(events: _Events, event: int, ratios: Floats) -> None:
    shift = events.first_alternative[event] - events.first_entry[event]
    for entry in range(events.first_entry[event], events.first_entry[event + 1]):
        events.odds[entry] *= ratios[entry + shift]


@kernel()
def _reset(first: int, stop: int, events: _Events, nodes: Ints, values: Ints, base: Floats, ratios: Floats) -> None:
    for event in range(first, stop):
        shift = events.first_alternative[event] - events.first_entry[event]
        for entry in range(events.first_entry[event], events.first_entry[event + 1]):
            events.odds[entry] = base[entry + shift]
        for slot in range(len(nodes)):
            if values[nodes[slot, event]]:
                _multiply(events, event, ratios[slot, 0])


@kernel(reorder=True)
def _add_evidence(
    first_episode: int,
    stop_episode: int,
    first_events: Ints,
    events: _Events,
    nodes: Ints,
    values: Ints,
    effects: Floats,
    ratios: Floats,
    out: Floats,
) -> None:
    for event in range(first_events[first_episode], first_events[stop_episode]):
        node = nodes[event]
        if node == NO_NODE:
            continue
        value, shift = values[node], events.first_alternative[event] - events.first_entry[event]
        total = total_if_changed = 0.0
        for entry in range(events.first_entry[event], events.first_entry[event + 1]):
            total += events.odds[entry]
            total_if_changed += events.odds[entry] * ratios[value, entry + shift]
        # The drawn alternative's logit gains the effect, and the log of the normaliser changes too.
        out[node] += effects[events.alternative[event]] + (2 * value - 1) * np.log(total_if_changed / total)


@kernel(reorder=True)
def _add_gains(
    first_episode: int,
    stop_episode: int,
    first_events: Ints,
    events: _Events,
    nodes: Ints,
    other_nodes: Ints,
    values: Ints,
    ratios: Floats,
    out: Floats,
) -> None:
    for episode in range(first_episode, stop_episode):
        for event in range(first_events[episode], first_events[episode + 1]):
            value, other_value = values[nodes[event]], values[other_nodes[event]]
            shift, drawn = events.first_alternative[event] - events.first_entry[event], events.alternative[event]
            total = total_if_changed = 0.0
            for entry in range(events.first_entry[event], events.first_entry[event + 1]):
                ratio = ratios[0, value, entry + shift] * ratios[1, other_value, entry + shift]
                total += events.odds[entry]
                total_if_changed += events.odds[entry] * ratio
            out[episode] += np.log(ratios[0, value, drawn] * ratios[1, other_value, drawn] * total / total_if_changed)


@kernel()
def _change(events: _Events, nodes: Ints, old_values: Ints, values: Ints, ratios: Floats) -> None:
    for event in range(len(nodes)):
        old = old_values[nodes[event]]
        if old != values[nodes[event]]:
            _multiply(events, event, ratios[old])


@kernel(reorder=True)
def _count(events: _Events, nodes: Ints, values: Ints, observed: Floats, predicted: Floats) -> None:
    for event in range(len(events.alternative)):
        first, stop = events.first_entry[event], events.first_entry[event + 1]
        shift, total = events.first_alternative[event] - first, 0.0
        for entry in range(first, stop):
            total += events.odds[entry]
        scale = 1 / total
        for column in range(len(observed)):
            if column == 0 or values[nodes[column - 1, event]]:
                observed[column, events.alternative[event]] += 1
                for entry in range(first, stop):
                    predicted[column, entry + shift] += events.odds[entry] * scale
