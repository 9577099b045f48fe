"""Puts an environment into a chosen state, by way of the attributes that are seen to hold it."""

import copy
import pickle
from collections.abc import Hashable
from typing import Any, NamedTuple

import gymnasium as gym

from tabular_rl.envs.probing.sandbox import DERIVED_ATTRIBUTES, Sandbox
from tabular_rl.envs.probing.settings import GENERATORS, summary

# An attribute of more bytes than this is taken for a table, not for part of the state.
_LARGEST = 2048
TRIES = 32
"""How often to play an action to meet its next states. One of probability 0.2 is missed with probability 1e-3."""

_Name = tuple[int, str]


class _Value(NamedTuple):
    summary: Hashable
    original: Any


def _may_hold_state(name: str, value: Any) -> bool:
    if name in DERIVED_ATTRIBUTES or callable(value) or isinstance(value, (*GENERATORS, gym.Env, gym.Space)):
        return False
    try:
        return name != "P" and len(pickle.dumps(value)) <= _LARGEST
    except Exception:  # Pickling may raise anything.
        return False


class StateSetter:
    """Learns from real episodes which attributes are a function of the state, and restores only those.

    Clocks, generators and the like differ between two visits to one state, and so are left to run on. If the state is
    held as its number, any state can be set; otherwise, those that have been met.
    """

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._is_candidate: dict[_Name, bool] = {}
        self._snapshots: dict[int, dict[_Name, _Value]] = {}
        self._holding: set[_Name] = set()
        self.holds_number = False

    def watch(self, state: int) -> None:
        """Notes the attributes in the state that the environment is in, and rules out those that differ from before."""
        is_new = state not in self._snapshots
        snapshot = self._snapshots.setdefault(state, {})
        first = next(iter(self._snapshots.values()))
        for place, layer in enumerate(self._sandbox.acting):
            for attribute, value in vars(layer).items():
                name = (place, attribute)
                if name not in self._is_candidate:
                    self._is_candidate[name] = _may_hold_state(attribute, value)
                if not self._is_candidate[name]:
                    continue
                seen = summary(value)
                if is_new and name in first and first[name].summary == seen:
                    snapshot[name] = first[name]
                elif is_new:
                    snapshot[name] = _Value(seen, copy.deepcopy(value))
                    if snapshot is not first:
                        self._holding.add(name)
                        self._sandbox.changed.add(name)
                elif name not in snapshot or snapshot[name].summary != seen:
                    self._is_candidate[name] = False
                    self._holding.discard(name)
                    self._sandbox.changed.add(name)

    def finish_learning(self) -> bool:
        """Whether the attributes that were found tell apart the states that were met."""
        names, missing = sorted(self._holding), _Value(None, None)
        held = {
            state: tuple(snapshot.get(name, missing).summary for name in names)
            for state, snapshot in self._snapshots.items()
        }
        self.holds_number = bool(names) and all(set(values) == {state} for state, values in held.items())
        return len(set(held.values())) == len(held)

    def meet(self, state: int) -> None:
        """Makes the state that the environment is in one that can be set."""
        if not self.can_set(state):
            self.watch(state)

    def can_set(self, state: int) -> bool:
        return self.holds_number or state in self._snapshots

    def set(self, state: int) -> None:
        if self._sandbox.is_over:
            self._sandbox.reset()
        for name in self._holding:
            attributes = self._sandbox.acting[name[0]].__dict__
            if self.holds_number:
                attributes[name[1]] = state
            elif name in self._snapshots[state]:
                attributes[name[1]] = copy.deepcopy(self._snapshots[state][name].original)
