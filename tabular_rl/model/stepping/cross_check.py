"""Compares compiled functions with plain Python on a sample, since an integer that overflows does so silently."""

import math

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.jit import kernel
from tabular_rl.model.stepping.calling import RAISED, Address, call
from tabular_rl.model.stepping.faults import COMPILED_DIFFERS, event_probabilities, step_result
from tabular_rl.model.stepping.program import NO_TARGET, Program
from tabular_rl.model.stepping.rows import RowMaker
from tabular_rl.model.stepping.rules import Rules

# Plain Python takes a few milliseconds for a sample of this size.
_PAIRS = 100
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
    """Raises if `step` or `events` gives something else as plain Python. Faults are left for validation to find.

    It comes before validation, since a wrong result could make an action seem forbidden or a state terminal.
    """
    maker.program.compile()
    for row in sample(maker.action_mask.size, _PAIRS):
        state, action = divmod(row, maker.action_mask.shape[1])
        if maker.action_mask[state, action] and not maker.terminal[state]:
            possible = np.flatnonzero(_checked_probabilities(maker, state, action) > 0)
            _check_steps(maker.program, state, action, possible)


def _checked_probabilities(maker: RowMaker, state: int, action: int) -> Floats:
    rules = maker.program.rules
    given = event_probabilities(rules, state, action)
    if not callable(rules.events):
        return given
    own = slice(state, state + 1)
    table = maker.program.event_table(state, np.array([action]), maker.action_mask[own], maker.terminal[own])
    compiled: Floats = table[0, 0]
    if compiled.shape != given.shape or not np.allclose(compiled, given, _TOLERANCE, _TOLERANCE, equal_nan=True):
        raise ValueError(
            f"{rules.spaces.place(state, action)}: events gives {given} as plain Python, but {compiled} when it is "
            f"compiled; {COMPILED_DIFFERS}"
        )
    return compiled


def _check_steps(program: Program, state: int, action: int, events: Ints) -> None:
    spaces = program.rules.spaces
    targets, rewards = np.empty(len(events), dtype=np.int32), np.empty(len(events))
    if _step(program.step_code.address, state, action, events, targets, rewards) == RAISED:
        return
    slack = _TOLERANCE * np.abs(rewards).max(where=np.isfinite(rewards), initial=1.0)
    for index in sample(len(events), _EVENTS_PER_PAIR):
        event, target, reward = int(events[index]), int(targets[index]), float(rewards[index])
        if reward == -math.inf:
            _check_forbidden(program.rules, state, action, event)
        if target == NO_TARGET or not math.isfinite(reward):
            continue
        result = step_result(program.rules, state, action, event)
        number, expected, terminated = spaces.outcome_of(result)
        if (~number if terminated else number) != target or number < 0 or not abs(reward - expected) <= slack:
            compiled = (spaces.state_of(max(target, ~target)), reward, target < 0)
            raise ValueError(
                f"{spaces.place(state, action, event)}: step gives {result!r} as plain Python, but {compiled!r} when "
                f"it is compiled; {COMPILED_DIFFERS}"
            )


def _check_forbidden(rules: Rules, state: int, action: int, event: int) -> None:
    try:
        result = step_result(rules, state, action, event)
    except ValueError:
        return  # `math.log(0)` is -inf only when it is compiled.
    if rules.spaces.outcome_of(result)[1] != -math.inf:
        raise ValueError(
            f"{rules.spaces.place(state, action, event)}: step gives {result!r} as plain Python, but a reward of -inf "
            f"when it is compiled; {COMPILED_DIFFERS}"
        )


@kernel()
def _step(address: Address, state: int, action: int, events: Ints, targets: Ints, rewards: Floats) -> int:
    return call(address, (state, action, len(events), events, targets, rewards))
