"""Strong components against SciPy's, and the single backward pass that solves a model without cycles."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tabular_rl import MDP, Discounted, solve
from tabular_rl.planning.core.components import acyclic_order, strong_components
from tabular_rl.planning.core.problem import problem_of


@pytest.mark.parametrize("seed", range(60))
def test_components_are_scipys_and_are_numbered_from_downstream(seed):
    rng = np.random.default_rng(seed)
    size, width = rng.integers(1, 60), rng.integers(1, 3)
    state, action, _ = np.indices((size, 3, width))
    successor = np.clip(state + rng.integers(-rng.integers(4), 5, state.shape), 0, size - 1)
    name = [rng.permutation(size), np.arange(size), np.arange(size)[::-1]][seed % 3]
    mdp = MDP.from_outcomes(name[state], action, name[successor], 1 / width, 1.0)
    problem = problem_of(mdp)
    usable = rng.random(problem.n_rows) < rng.choice([0.4, 1])

    rows = problem.entry_rows()
    source, target = rows[usable[rows]] // 3, problem.successor[usable[rows]]
    graph = sparse.coo_array((np.ones(len(source)), (source, target)), shape=(size, size))
    count, expected = connected_components(graph, connection="strong")
    number, order, n_components = strong_components(problem, usable)
    assert n_components == count == len(set(zip(number, expected, strict=True))) == number.max() + 1
    assert (number[target] <= number[source]).all()
    assert sorted(order) == list(range(size))
    assert (np.diff(number[order]) >= 0).all()
    if usable.all():
        assert (acyclic_order(problem) is not None) == (count == size)


@pytest.mark.parametrize("discount", [0.9, 0.999999])
def test_walking_on_or_quitting_takes_one_iteration_however_it_is_numbered(discount):
    size, stay, prize = 5000, 0.3, 1000.0
    rng = np.random.default_rng(0)
    name, offer = rng.permutation(size + 1), rng.random(size)
    here = np.arange(size)
    mdp = MDP.from_outcomes(
        state=name[np.tile(here, 3)],
        action=np.repeat([0, 0, 1], size),
        next_state=name[np.concatenate([here, here + 1, np.full(size, size)])],
        probability=np.repeat([stay, 1 - stay, 1], size),
        reward=np.concatenate([np.zeros(size), prize * (here == size - 1), offer]),
        n_states=size + 1,
        terminal=[name[size]],
    )
    expected = np.zeros(size + 1)
    for state in reversed(here):
        walk = (1 - stay) * (prize * (state == size - 1) + discount * expected[state + 1]) / (1 - discount * stay)
        expected[state] = max(walk, offer[state])
    best = solve(mdp, Discounted(discount), tol=1e-3)
    assert best.iterations == 1
    np.testing.assert_allclose(best.values[name], expected, rtol=1e-10)
