"""`from_step` refuses what it cannot get right, and says where."""

import math
import random
import re

import numba
import numpy as np
import pandas as pd
import pytest

from tabular_rl import from_step

STATES, HALVES = {"x": 30, "y": 40}, [0.5, 0.5]
PLACE = "state 285 (x=7, y=5), action 1, event 1: "
TABLE = np.ones(3)
GENERATOR = np.random.default_rng(0)
COSTS = {"hold": 1.0}


def is_the_place(state, action, event):
    return state.x == 7 and state.y == 5 and action == 1 and event == 1


@numba.njit
def looked_up(index):
    return TABLE[index]


def raises(state, action, event):
    if is_the_place(state, action, event):
        raise KeyError("no such thing")
    return state, 1.0


def forgets_to_return(state, action, event):
    if not is_the_place(state, action, event):
        return state, 1.0


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (lambda s, a, e: ((0, 40 * is_the_place(s, a, e)), 1.0), "'y' in the next state is 40, which is out of"),
        (lambda s, a, e: ((5, -1 * is_the_place(s, a, e)), 1.0), "'y' in the next state is -1, which is out of"),
        (lambda s, a, e: ((0.5 * is_the_place(s, a, e), 0), 1.0), "'x' in the next state is 0.5, not an integer"),
        (lambda s, a, e: ((np.nan if is_the_place(s, a, e) else 0, 0), 1.0), "'x' in the next state is nan"),
        (lambda s, a, e: ([0] * (2 + is_the_place(s, a, e)), 1.0), "the next state is [0, 0, 0], but a state has 2"),
        (lambda s, a, e: (s, np.nan if is_the_place(s, a, e) else 1.0), "the reward is nan"),
        (lambda s, a, e: (s, np.inf if is_the_place(s, a, e) else 1.0), "the reward is inf"),
        (lambda s, a, e: (s, 1.0, 2 * is_the_place(s, a, e)), "terminated is 2"),
        (lambda s, a, e: (s, 1 / (1 - is_the_place(s, a, e))), "step raised ZeroDivisionError"),
        (lambda s, a, e: (s, min(TABLE[0] / (1 - is_the_place(s, a, e)), 5)), "step raised ZeroDivisionError"),
        (lambda s, a, e: (s, looked_up(3 * is_the_place(s, a, e))), "step raised IndexError"),
        (raises, "step raised KeyError: 'no such thing'"),
        (forgets_to_return, "step returned None"),
    ],
)
def test_one_faulty_outcome_is_found(step, complaint):
    with pytest.raises(ValueError, match=re.escape(PLACE + complaint)):
        from_step(step, STATES, 2, HALVES)


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (lambda s, a, e: ((0, 0, 0), 1.0), "a state has 2 components (x, y)"),
        (lambda s, a, e: (0, 1.0), "a state has 2 components (x, y)"),
        (lambda s, a, e: (0.5, s, 1.0), "not a number"),
        (lambda s, a, e: 1.0, "not (next state, reward)"),
    ],
)
def test_a_result_of_the_wrong_form(step, complaint):
    with pytest.raises(ValueError, match=r"state 0 \(x=0, y=0\), action 0, event 0: .*" + re.escape(complaint)):
        from_step(step, STATES, 2, HALVES)


@pytest.mark.parametrize(
    "step",
    [
        lambda state, _: (state, (state + 4) << 62),
        lambda state, action: (state, 1.0 if action else 1e-40 * (1 << (64 * (state == 3)))),
    ],
)
def test_what_changes_when_it_is_compiled_is_caught_by_plain_python(step):
    with pytest.raises(ValueError, match=r"step gives .* as plain Python, but .* when it is compiled"):
        from_step(step, 7, 2)


@pytest.mark.parametrize(
    "step",
    [
        lambda state, _: (state, 1.0 + (np.random.random() < 1e-12)),  # noqa: NPY002
        lambda state, _: (state, random.random()),
        lambda state, _: (state, GENERATOR.random()),
    ],
)
def test_own_random_numbers_are_refused(step):
    with pytest.raises(ValueError, match="step draws its own random numbers"):
        from_step(step, 2, 1)


def test_what_numba_cannot_compile_gets_a_short_error():
    with pytest.raises(TypeError, match=r"(?s)numba cannot compile step: .*COSTS.*line \d+.*from_function") as caught:
        from_step(lambda state, _: (state, COSTS["hold"]), 2, 1)
    assert len(str(caught.value)) < 500


def stay(state, action, event):
    return state, 1.0


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"events": [0.5, 0.4]}, "sum to 0.9, not 1"),
        ({"events": [1.5, -0.5]}, "the probability of event 1 is -0.5"),
        ({"events": [1.0, np.nan]}, "the probability of event 1 is nan"),
        ({"events": []}, "events must be"),
        ({"events": np.full((4, 2), 0.5)}, "broadcasts to (3, 2, E)"),
        ({"events": np.full((3, 2), 0.5), "actions": 3}, "a row for each state or for each action"),
        ({"events": pd.Series(HALVES, index=[1, 2])}, "events go by position"),
        ({"events": [HALVES, [0.5, 0.4]]}, "state 0, action 1: the probabilities of the events sum to 0.9"),
        ({"events": [HALVES, HALVES, [0, 0]]}, "state 2, action 0: the probabilities of the events are all 0"),
        ({"events": lambda s, a: (0.5, 0.5 - 0.1 * s)}, "state 1, action 0: the probabilities of the events sum"),
        ({"events": lambda s, a: np.ones(s + 1) / (s + 1)}, "state 1, action 0: events returned 2 probabilities"),
        ({"events": lambda s, a: (0 / (s - 2), 1)}, "state 2, action 0: events raised ZeroDivisionError"),
        ({"events": None}, "a third argument needs events="),
        ({"terminal": lambda s: s}, "state 2: terminal returned 2, not True or False"),
        ({"action_mask": lambda s, a: TABLE[s + a] > 0}, "state 2, action 1: action_mask raised IndexError"),
        ({"action_mask": [[1, 1], [0, 0], [1, 1]]}, "state 1 has no allowed action"),
        ({"states": {"x": 10**5, "y": 10**5}}, "over the limit"),
        ({"states": 10**30}, "over the limit"),
        ({"actions": range(10**10)}, "over the limit"),
        ({"states": (3, 4)}, "a dict of sizes"),
        ({"actions": [(0, 1), (1, 0)]}, "only numbers or only names"),
        ({"actions": []}, "needs a state and an action"),
        ({"initial": 3}, "numbered 0 to 2"),
        ({"max_memory": -1}, "max_memory must be"),
        ({"step": math.hypot}, "written with def or lambda"),
        ({"step": lambda s, a, e: (s, a == "go"), "actions": ["go", "stop"]}, "gets each action as its number"),
    ],
)
def test_bad_arguments(changes, complaint):
    with pytest.raises((ValueError, TypeError), match=re.escape(complaint)):
        from_step(**{"step": stay, "states": 3, "actions": 2, "events": HALVES} | changes)


@pytest.mark.parametrize("arguments", [(0, 4), (2, 1), (-1, 1), (0, 2, [0]), (0, 2, [0, 2]), (0, 2, [0.0, 1.0])])
def test_rows_out_of_range(arguments):
    with pytest.raises(ValueError, match="must be"):
        from_step(stay, 3, 2, HALVES).rows(*arguments)
