"""Reads `terminal` and `action_mask`, which may be functions."""

import math
from collections.abc import Callable
from typing import NoReturn

import numpy as np
from numba.core import types

from tabular_rl.arrays import Bools
from tabular_rl.jit import in_threads, kernel
from tabular_rl.model.building.dynamics import checked_mask
from tabular_rl.model.labels import Labels
from tabular_rl.model.matching.arguments import state_set
from tabular_rl.model.stepping.calling import RAISED, Address, call
from tabular_rl.model.stepping.compiling import compiled
from tabular_rl.model.stepping.cross_check import sample
from tabular_rl.model.stepping.faults import COMPILED_DIFFERS, run
from tabular_rl.model.stepping.program import NO_FAULT
from tabular_rl.model.stepping.snapshots import snapshot
from tabular_rl.model.stepping.spaces import Spaces

# Ctrl-C is heard between blocks of this many calls, each of which costs about so many multiply-adds.
_BLOCK = 2**20
_CALL_COST = 10
# Plain Python takes about 10 ms for a sample of this size.
_SAMPLE = 500


def terminal_states(terminal: object, spaces: Spaces, states: Labels) -> Bools:
    """Fresh (S,) booleans from states, a mask or a function of the state."""
    if not callable(terminal):
        return state_set("terminal", spaces.by_state(terminal, kinds="b"), states)  # Rows of integers are states.
    is_terminal, state_of = snapshot("terminal", terminal, ("state",)), spaces.state_of

    def ask(state: int, _: int) -> object:
        return is_terminal(state_of(state))

    return _answers("terminal", ask, spaces.outcome_of.shape, (1,), lambda state, _: spaces.place(state)).reshape(-1)


def allowed_actions(action_mask: object, spaces: Spaces, states: Labels, actions: Labels) -> Bools:
    """Fresh (S, A) booleans from `None`, an array or a function of the state and the action."""
    if not callable(action_mask):
        return checked_mask(action_mask, states, actions)
    is_allowed = snapshot("action_mask", action_mask, ("state", "action"), spaces.hidden_names)
    state_of, action_of = spaces.state_of, spaces.action_of

    def ask(state: int, action: int) -> object:
        return is_allowed(state_of(state), action_of(action))

    return _answers("action_mask", ask, spaces.outcome_of.shape, spaces.action_shape, spaces.place)


def _answers(
    argument: str,
    ask: Callable[[int, int], object],
    states: tuple[int, ...],
    actions: tuple[int, ...],
    place: Callable[[int, int], str],
) -> Bools:
    """The answer for each state and action, given the sizes of their components. `place` names them in errors."""
    shape = math.prod(states), math.prod(actions)

    def in_python(row: int) -> bool:
        state, action = divmod(row, shape[1])
        answer = run(place(state, action), argument, ask, state, action)
        if not isinstance(answer, int | np.integer | np.bool_) or answer not in (0, 1):
            raise ValueError(f"{place(state, action)}: {argument} returned {answer!r}, not True or False")
        return bool(answer)

    def refuse(row: int) -> NoReturn:
        in_python(row)
        where = place(*divmod(row, shape[1]))
        raise ValueError(f"{where}: {argument} gives another answer when it is compiled; {COMPILED_DIFFERS}")

    def answer_code(state: int, action: int) -> int:
        answer = ask(state, action)
        return 1 if answer == 1 else 0 if answer == 0 else RAISED

    answers = np.empty(shape[0] * shape[1], dtype=bool)
    expected = {row: in_python(row) for row in sample(states + actions, _SAMPLE)}
    code = compiled(argument, answer_code, types.int64, types.int64)
    for offset in range(0, len(answers), _BLOCK):
        size = min(_BLOCK, len(answers) - offset)
        for row in in_threads(_fill, size, size * _CALL_COST, offset, code.address, shape[1], answers):
            if row != NO_FAULT:
                refuse(row)
    for row, answer in expected.items():
        if answers[row] != answer:
            refuse(row)
    return answers.reshape(shape)


@kernel()
def _fill(first: int, stop: int, offset: int, address: Address, n_actions: int, answers: Bools) -> int:
    """Returns the first row without an answer, or `NO_FAULT`."""
    for row in range(offset + first, offset + stop):
        answer = call(address, (row // n_actions, row % n_actions))
        if answer == RAISED:
            return row
        answers[row] = answer == 1
    return NO_FAULT
