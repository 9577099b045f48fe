"""The backup's seams: other parts, and rows that come in blocks. All are checked against dense NumPy."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp

from tabular_rl import MDP, jit
from tabular_rl.planning.core.answer import COLD
from tabular_rl.planning.core.backup import BELLMAN, Backup, entries, expectation
from tabular_rl.planning.core.bellman import advantages, greedy_backup, look_ahead
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import Block, problem_from_arrays, problem_of
from tabular_rl.planning.discounted.estimate import Estimate
from tabular_rl.planning.discounted.gauss_seidel import GaussSeidel
from tabular_rl.planning.horizon.backward_induction import backward_induction

STATES, ACTIONS, DISCOUNT = 40, 3, 0.9
TEMPERATURE, DOUBT = 0.7, 0.2


@jit.inline()
def log_sum_exp(so_far, value, settings):
    temperature = settings[0]
    return temperature * np.logaddexp(so_far / temperature, value / temperature)


@jit.inline()
def contaminated(rows, row, values, origin, settings):
    """With some probability, an adversary picks the worst of the row's successors."""
    doubt = settings[1]
    mean, size = expectation(rows, row, values, origin, settings)
    begin, end = entries(rows, row)
    worst = np.inf
    for entry in range(begin, end):
        worst = min(worst, values[rows.successor[entry]] - origin)
    return (1 - doubt) * mean + doubt * worst, size + abs(worst)


SOFT_AND_ROBUST = Backup(contaminated, log_sum_exp, (TEMPERATURE, DOUBT))


class Dense:
    """A model in which no state stays put. Action 0 has long contiguous rows, and the others scattered ones."""

    def __init__(self):
        rng = np.random.default_rng(0)
        weights = rng.random((STATES, ACTIONS, STATES)) * (rng.random((STATES, ACTIONS, STATES)) < 0.3)
        same_half = (np.arange(STATES)[:, None] < 20) == (np.arange(STATES) < 20)
        weights[:, 0] = rng.random((STATES, STATES)) * ~same_half
        weights[range(STATES), :, range(STATES)] = 0
        self.transitions = weights / weights.sum(axis=2, keepdims=True)
        self.rewards = rng.normal(size=(STATES, ACTIONS))
        self.values = rng.normal(size=STATES)
        self.problem = problem_of(MDP(self.transitions, self.rewards, layout="state-first"))

    def q_values(self, values, doubt):
        worst = np.where(self.transitions > 0, values, np.inf).min(axis=2)
        return self.rewards + DISCOUNT * ((1 - doubt) * self.transitions @ values + doubt * worst)

    def backed_up(self, values, backup):
        if backup is BELLMAN:
            return self.q_values(values, 0).max(axis=1)
        return TEMPERATURE * logsumexp(self.q_values(values, DOUBT) / TEMPERATURE, axis=1)


class MadeOnDemand:
    """A `RowSource` that builds each block when it is asked for, and keeps none."""

    n_states, n_rows = STATES, STATES * ACTIONS

    def __init__(self, model):
        self._model = model

    def blocks(self):
        for first, stop in ((17, STATES), (0, 1), (1, 17)):
            matrix = sparse.csr_array(self._model.transitions[first:stop].reshape(-1, STATES))
            reward = self._model.rewards[first:stop].flatten()
            first_row = np.arange(0, len(reward) + 1, ACTIONS)
            rows = problem_from_arrays(first_row, matrix.indptr, matrix.indices, matrix.data, 0 * reward, reward)
            yield Block(rows, slice(first, stop), slice(first * ACTIONS, stop * ACTIONS))


@pytest.fixture
def model():
    return Dense()


every_backup = pytest.mark.parametrize("backup", [BELLMAN, SOFT_AND_ROBUST], ids=["bellman", "soft and robust"])


@every_backup
@pytest.mark.parametrize("is_stored", [True, False])
def test_the_operator_on_stored_rows_and_on_blocks(model, backup, is_stored):
    source = model.problem if is_stored else MadeOnDemand(model)
    q_values = model.q_values(model.values, 0 if backup is BELLMAN else DOUBT)
    values, rows = greedy_backup(source, model.values, DISCOUNT, backup)
    assert_allclose(values, model.backed_up(model.values, backup), atol=1e-13)
    assert_array_equal(rows, np.arange(STATES) * ACTIONS + q_values.argmax(axis=1))
    assert_allclose(look_ahead(source, model.values, DISCOUNT, backup), q_values.ravel(), atol=1e-13)
    gains, errors = advantages(source, model.values, DISCOUNT, backup)
    assert_allclose(gains, (q_values - model.values[:, None]).ravel(), atol=1e-13)
    assert 0 < errors.min() <= errors.max() < 1e-12


@every_backup
def test_gauss_seidel_sees_earlier_backups(model, backup):
    order = np.random.default_rng(1).permutation(STATES).astype(np.int32)
    expected, values = model.values.copy(), model.values.copy()
    for state in order:
        expected[state] = model.backed_up(expected, backup)[state] - 0.25
    GaussSeidel(model.problem, DISCOUNT, backup).sweep(values, order, 0.25)
    assert_allclose(values, expected, atol=1e-13)


def test_gauss_seidel_solves_for_staying_put():
    # Staying is worth 1 / (1 - 0.9), which beats leaving although its first reward is less.
    problem = problem_of(MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 5], [0, 0]], layout="action-first"))
    values = np.zeros(2)
    GaussSeidel(problem, DISCOUNT).sweep(values, np.arange(2, dtype=np.int32))
    assert_allclose(values, [10, 0])


@every_backup
def test_backward_induction(model, backup):
    values, actions = np.zeros((5, STATES)), np.zeros((4, STATES), dtype=np.int8)
    values[4] = model.values
    backward_induction(model.problem, 4, DISCOUNT, values, actions, Monitor(), backup=backup)
    for step in range(4):
        assert_allclose(values[step], model.backed_up(values[step + 1], backup), atol=1e-13)


def test_value_iteration_with_another_row_value(model):
    estimate = Estimate(model.problem, DISCOUNT, COLD, Backup(contaminated, settings=SOFT_AND_ROBUST.settings))
    expected = np.zeros(STATES)
    for _ in range(30):
        estimate.improve()
        estimate.add(estimate.residual)
        expected = model.q_values(expected, DOUBT).max(axis=1)
    assert_allclose(estimate.values, expected, atol=1e-12)


@pytest.mark.skipif(jit.IS_INTERPRETED, reason="nothing is compiled")
def test_a_kernel_made_from_parts_is_read_from_the_disk_cache(tmp_path):
    script = """
import numpy as np
from tabular_rl.planning.core import backup, bellman, problem
chain = problem.chain_from_matrix(np.eye(2), np.zeros(2))
bellman.greedy_backup(chain, np.zeros(2), 0.5)
print(len(bellman._greedy_kernel(backup.expectation, backup.maximum).stats.cache_hits))
"""
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    hits = [subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) for _ in range(2)]
    assert hits == ["0\n", "1\n"]
