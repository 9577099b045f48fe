"""Compares compiled functions with plain Python on a sample, since an integer that overflows does so silently."""

import math

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.jit import kernel
from tabular_rl.model.stepping.calling import Address, call
from tabular_rl.model.stepping.faults import COMPILED_DIFFERS, event_probabilities, step_result
from tabular_rl.model.stepping.rows import RowMaker

# Plain Python takes a few milliseconds for a sample of this size.
_PAIRS = 48
_EVENTS_PER_PAIR = 4
# NumPy computes with float32 tables in single precision, where numba may use double.
_TOLERANCE = 1e-5


def sample(count: int, size: int) -> list[int]:
    """Up to `size` of the numbers below `count`: the two ends, where overflows are likeliest, and others at random."""
    if count <= size:
        return list(range(count))
    others = np.random.default_rng(count).integers(count, size=size - 2)
    return sorted({0, count - 1, *others.tolist()})


def cross_check(maker: RowMaker) -> None:
    """Raises if a validated model's `step` or `events` gives something else as plain Python."""
    n_actions = maker.action_mask.shape[1]
    pairs = [divmod(row, n_actions) for row in sample(maker.action_mask.size, _PAIRS)]
    for state, action in pairs:
        if maker.action_mask[state, action] and not maker.terminal[state]:
            _check_pair(maker, state, action)


def _check_pair(maker: RowMaker, state: int, action: int) -> None:
    rules = maker.program.rules
    given = event_probabilities(rules, state, action)
    if callable(rules.events):
        own = slice(state, state + 1)
        table = maker.program.event_table(state, np.array([action]), maker.action_mask[own], maker.terminal[own])
        compiled = table[0, 0]
        if compiled.shape != given.shape or np.abs(compiled - given).max() > _TOLERANCE * compiled.max():
            raise ValueError(
                f"{rules.spaces.place(state, action)}: events gives {given} as plain Python, but {compiled} when it is "
                f"compiled; {COMPILED_DIFFERS}"
            )
        given = compiled

    possible = np.flatnonzero(given > 0)
    targets, rewards = np.empty(len(possible), dtype=np.int32), np.empty(len(possible))
    _step(maker.program.step_code.address, state, action, possible, targets, rewards)
    slack = _TOLERANCE * max(1.0, np.abs(rewards).max())
    for index in sample(len(possible), _EVENTS_PER_PAIR):
        event, target = int(possible[index]), int(targets[index])
        result = step_result(rules, state, action, event)
        number, reward, terminated = rules.spaces.outcome_of(result)
        is_same_move = number == max(target, ~target) and terminated == (target < 0)
        if not (is_same_move and math.isclose(reward, rewards[index], abs_tol=slack)):
            compiled_result = (rules.spaces.state_of(max(target, ~target)), float(rewards[index]), target < 0)
            raise ValueError(
                f"{rules.spaces.place(state, action, event)}: step gives {result!r} as plain Python, but "
                f"{compiled_result!r} when it is compiled; {COMPILED_DIFFERS}"
            )


@kernel()
def _step(address: Address, state: int, action: int, events: Ints, targets: Ints, rewards: Floats) -> int:
    return call(address, (state, action, len(events), events, targets, rewards))
