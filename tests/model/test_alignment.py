"""pandas objects are matched with a model's labels by name."""

import numpy as np
import pandas as pd
import pytest

from tabular_rl import MDP, MRP, FiniteHorizon, Policy, evaluate, solve

STATES, ACTIONS = list("abcd"), list("xyz")
NAMES = {"state_labels": STATES, "action_labels": ACTIONS, "discount": 0.9}


def shuffled(rng, array, *axes):
    value = pd.Series(array, *axes) if len(axes) == 1 else pd.DataFrame(array, *axes)
    for axis in range(value.ndim):
        value = value.take(rng.permutation(value.shape[axis]), axis=axis)
    return value


def arrays(rng):
    return rng.dirichlet(np.ones(4), (3, 4)), rng.normal(size=(4, 3))


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_a_models_arguments_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    (transitions, rewards), initial, terminal = arrays(rng), rng.dirichlet(np.ones(4)), np.arange(4) == 1
    mask = np.arange(3) != rng.integers(3, size=(4, 1))
    rewards[terminal] = 0
    plain = MDP(transitions, rewards, initial=initial, terminal=terminal, action_mask=mask, **NAMES)
    frames = [shuffled(rng, matrix, STATES, STATES) for matrix in transitions]
    options = {
        "initial": shuffled(rng, initial, STATES),
        "terminal": shuffled(rng, terminal, STATES),
        "action_mask": shuffled(rng, mask, STATES, ACTIONS),
    }
    by_pair = shuffled(rng, rewards.ravel(), pd.MultiIndex.from_product([STATES, ACTIONS]))
    for named in (shuffled(rng, rewards, STATES, ACTIONS), by_pair):
        assert MDP(frames, named, **options, **NAMES).fingerprint == plain.fingerprint
        assert MDP(transitions, np.ones(4), **NAMES).replace(rewards=named, **options).fingerprint == plain.fingerprint


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_policies_and_values_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    mdp, table, values = MDP(*arrays(rng), **NAMES), rng.dirichlet(np.ones(3), 4), rng.normal(size=4)
    frame, best = shuffled(rng, table, STATES, ACTIONS), table.argmax(axis=1)
    for named, plain in (
        (frame, table),
        (Policy(frame), table),
        (Policy(frame, state_labels=STATES, action_labels=ACTIONS).probabilities, table),
        (Policy.greedy(frame), best),
        (Policy.greedy(frame, shuffled(rng, table < 0.5, STATES, ACTIONS)), (table * (table < 0.5)).argmax(axis=1)),
        (frame.idxmax(axis=1), best),
        (shuffled(rng, best, STATES), best),
        (Policy.from_actions(shuffled(rng, best, STATES), 3), best),
    ):
        np.testing.assert_allclose(evaluate(mdp, named).values, evaluate(mdp, plain).values)
    named, plain = (solve(mdp, FiniteHorizon(2, 1, each)) for each in (shuffled(rng, values, STATES), values))
    np.testing.assert_allclose(named.values, plain.values)


def test_a_chain_takes_the_names_of_its_frame():
    rng = np.random.default_rng(0)
    matrix, rewards = rng.dirichlet(np.ones(4), 4), rng.normal(size=4)
    chain = MRP(shuffled(rng, matrix, STATES, STATES), shuffled(rng, rewards, STATES), discount=0.9)
    values = evaluate(chain).to_frame()["value"][STATES]
    np.testing.assert_allclose(values, np.linalg.solve(np.eye(4) - 0.9 * matrix, rewards))


def test_a_default_index_goes_by_position_and_numbers_by_number():
    transitions, rewards = arrays(np.random.default_rng(0))
    assert np.array_equal(MDP(transitions, pd.DataFrame(rewards), state_labels=[3, 2, 1, 0]).rewards, rewards)
    assert np.array_equal(MDP(transitions, pd.DataFrame(rewards).iloc[::-1]).rewards, rewards)
    assert np.array_equal(MDP(transitions, pd.DataFrame(rewards, STATES, ACTIONS)).rewards, rewards)


def test_conflicting_names_are_refused():
    transitions, rewards = arrays(np.random.default_rng(0))
    for index in (list("abce"), list("abcc")):
        with pytest.raises(ValueError, match="no entry for 'd'"):
            MDP(transitions, pd.DataFrame(rewards, index), **NAMES)
    with pytest.raises(ValueError, match="list the states differently"):
        MDP(transitions, pd.DataFrame(rewards, STATES), initial=pd.Series([1, 0, 0, 0], STATES[::-1]))
    with pytest.raises(ValueError, match="no action for state 1"):
        evaluate(MDP(transitions, rewards, **NAMES), pd.Series(["x", None, "x", "x"], STATES))
