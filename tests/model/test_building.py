"""Every reader, in threads and in small pieces, against plain NumPy."""

from collections import Counter

import numpy as np
import pytest
from scipy import sparse

from tabular_rl import MDP, from_function, jit, solve
from tabular_rl.model.building import dense_tensor, packing, row_buffer


@pytest.fixture(autouse=True)
def _in_small_pieces(monkeypatch):
    monkeypatch.setattr(jit.threads, "_threads", 3)
    monkeypatch.setattr(jit.threads, "_WORK_PER_THREAD", 10)
    monkeypatch.setattr(packing, "_ENTRIES_IN_A_PIECE", 50)
    monkeypatch.setattr(row_buffer, "_OUTCOMES_IN_A_PIECE", 10)


def untidy(matrix):
    """CSR with 64-bit indices, rows out of order, each entry in two halves, and a stored zero."""
    row, column = np.nonzero(matrix)
    values = np.append(np.tile(matrix[row, column] / 2, 2), 0)
    row, column = np.append(np.tile(row, 2), 0), np.append(np.tile(column, 2), 0)
    order = np.lexsort((np.random.default_rng(0).random(len(row)), row))
    start = np.searchsorted(row[order], np.arange(len(matrix) + 1))
    return sparse.csr_array((values[order], column[order], start), shape=matrix.shape)


FORMS = {
    "state-first": lambda tensor: tensor,
    "action-first": lambda tensor: tensor.swapaxes(0, 1).copy(),
    "fortran": np.asfortranarray,
    "matrix": lambda tensor: sparse.csr_array(tensor.reshape(-1, len(tensor))),
    "list": lambda tensor: [sparse.csr_array(block) for block in tensor.swapaxes(0, 1)],
    "untidy matrix": lambda tensor: untidy(tensor.reshape(-1, len(tensor))),
    "untidy list": lambda tensor: [untidy(block) for block in tensor.swapaxes(0, 1)],
}


def random_arrays(n_states, density):
    """Transitions, rewards by transition and a mask. State 2 is terminal, and forbidden rows hold nonsense."""
    rng = np.random.default_rng(n_states)
    shape = (n_states, 3, n_states)
    transitions = rng.random(shape) * (rng.random(shape) < density)
    transitions[:, :, 1] += 0.1
    transitions[2] = np.arange(n_states) == 2
    transitions /= transitions.sum(axis=2, keepdims=True)
    rewards = rng.normal(size=shape) * (rng.random(shape) < 0.8)
    rewards[2] = 0
    mask = rng.random(shape[:2]) < [1, 0.7, 0.3]
    transitions[~mask] *= -3
    return transitions, rewards, mask


def assert_holds(mdp, transitions, rewards, mask):
    kept = transitions * mask[:, :, None]
    np.testing.assert_array_equal(mdp.transitions.toarray().reshape(kept.shape), kept)
    np.testing.assert_allclose(mdp.rewards, (kept * rewards).sum(axis=2), atol=1e-14)
    np.testing.assert_array_equal(mdp.action_mask, mask)
    assert np.flatnonzero(mdp.terminal).tolist() == [2]
    assert len(mdp.outcomes.next_state) == np.count_nonzero(np.delete(kept, 2, axis=0))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n_states", "density"), [(7, 0.4), (150, 0.01), (70, 0.99), (70, 1)])
def test_every_form_is_read_exactly(form, n_states, density):
    transitions, rewards, mask = random_arrays(n_states, density)
    given = FORMS[form](transitions)
    by_pair = np.where(mask, (transitions * rewards).sum(axis=2), -np.inf)
    for mdp in (MDP(given, FORMS[form](rewards), action_mask=mask), MDP(given, by_pair)):
        assert_holds(mdp, transitions, rewards, mask)
        assert mdp.ordered


def test_a_huge_tensor_is_counted_first(monkeypatch):
    monkeypatch.setattr(dense_tensor, "_MOST_UNCOUNTED", 0)
    transitions, rewards, mask = random_arrays(70, 0.2)
    assert_holds(MDP(transitions, rewards, action_mask=mask), transitions, rewards, mask)


def test_outcomes_in_any_order_keep_their_order_within_a_row():
    transitions, rewards, mask = random_arrays(20, 0.3)
    lines = np.random.default_rng(0).permutation(np.argwhere(transitions > 0))
    places = tuple(lines.T)
    mdp = MDP.from_outcomes(*places, transitions[places], rewards[places])
    assert_holds(mdp, transitions, rewards, mask)
    assert mdp.outcomes.next_state.tolist() == [
        line[2] for line in sorted(lines, key=lambda x: tuple(x[:2])) if line[0] != 2
    ]
    assert not mdp.ordered


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("indices", [0, 1, 2, 0]),
        ("indices", [0, 1, -1, 0]),
        ("indices", [0, 1, 0]),
        ("indptr", [0, 9, 2, 3, 4]),
        ("indptr", [0, 1, 2, 3, 9]),
        ("indptr", [-9, 1, 2, 3, 4]),
        ("indptr", [0, 9, 0, 0, 0]),
        ("indptr", [0, 1, 4]),
    ],
)
def test_a_broken_matrix_is_refused_even_in_a_forbidden_row(name, values, dtype):
    matrix = sparse.csr_array(np.eye(2)[[0, 1, 1, 0]])
    setattr(matrix, name, np.array(values, dtype=dtype))
    with pytest.raises(ValueError, match=r"ind(ex|ices|ptr)"):
        MDP(matrix, [[1, 1], [-np.inf, 1]])


def test_the_users_arrays_are_left_alone():
    matrix = untidy(random_arrays(40, 1)[0][:, 0])
    rewards, mask = np.ones((40, 1)), np.ones((40, 1), dtype=bool)
    arrays = (matrix.data, matrix.indices, matrix.indptr, rewards, mask)
    before = [array.copy() for array in arrays]
    mdp = MDP(matrix, rewards, action_mask=mask)
    for array, copy in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(array, copy)
        assert array.flags.writeable
        assert not any(np.shares_memory(array, own) for own in (*mdp.outcomes, mdp.rewards, mdp.action_mask))


def test_a_large_function_model_merges_only_equal_outcomes(monkeypatch):
    def outcomes(state, action):
        return [(1 / 32, (state * draw + action) % 5, draw % 3, draw % 7 == 0) for draw in range(32)]

    plain = from_function(outcomes, 3, [0, 1])
    monkeypatch.setattr(row_buffer, "_MOST_UNMERGED", 100)
    mdp = from_function(outcomes, 3, [0, 1])
    expected = Counter()
    for state, action in np.ndindex(5, 2):
        for probability, *rest in outcomes(state, action):
            expected[state, action, *rest] += probability
    lines = list(zip(*mdp.outcome_table(), strict=True))
    assert {(s, a, reached, reward, ends): p for s, a, reached, p, reward, ends in lines} == expected
    assert len(lines) == len(expected) < len(plain.outcomes.next_state) == 320
    np.testing.assert_allclose(solve(mdp).values, solve(plain).values)


def test_merging_changes_no_verdict(monkeypatch):
    monkeypatch.setattr(row_buffer, "_MOST_UNMERGED", 0)

    def model(row):
        return from_function(lambda state, action: [(p, 0, reward) for p, reward in row], 0, [0])

    assert model([(0.333, 1)] * 3).rewards == 1
    assert model([(0.001, 7)] * 300 + [(0.001, -3)] * 700).rewards == 0
    with pytest.raises(ValueError, match=r"is -0\.5"):
        model([(1.5, 1), (-0.5, 1)])
