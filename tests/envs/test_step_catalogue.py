"""The catalogue's models from a step function, against constructions in plain NumPy and a known value."""

import numpy as np
import pytest
from scipy import stats

from tabular_rl import MDP, solve
from tabular_rl.envs import catalogue


def assert_same(mdp, next_state, probability, reward):
    """The three arrays broadcast to (S, A, E)."""
    state, action, _ = np.ix_(*map(range, next_state.shape))
    expected = MDP.from_outcomes(state, action, next_state, probability, reward, terminal=[])
    assert abs(mdp.transitions - expected.transitions).max() < 1e-12
    np.testing.assert_allclose(mdp.rewards, expected.rewards, atol=1e-12)


@pytest.mark.parametrize(("life", "lead_time", "issuing"), [(1, 1, "fifo"), (3, 2, "fifo"), (3, 3, "lifo")])
def test_perishable_inventory(life, lead_time, issuing):
    shape = (3,) * (life + lead_time - 1)
    state, order, demand = np.meshgrid(range(3 ** len(shape)), range(3), range(9), indexing="ij")
    due, stock = np.split(np.array(np.unravel_index(state, shape)), [lead_time - 1])
    in_turn = slice(None, None, -1 if issuing == "fifo" else 1)
    left = np.clip(stock[in_turn].cumsum(axis=0) - demand, 0, stock[in_turn])[in_turn]
    cost = 3 * order + 5 * (demand - stock.sum(axis=0)).clip(0) + 7 * left[-1] + left[:-1].sum(axis=0)
    probability = np.diff(stats.gamma(4).cdf([0, *np.arange(0.5, 8), np.inf]))
    mdp = catalogue.perishable_inventory(life, lead_time, issuing, max_order=2, max_demand=8)
    assert_same(mdp, np.ravel_multi_index((order, *due, *left[:-1]), shape), probability, -cost)


def test_the_inventory_has_the_value_that_mdpax_finds():
    # Demand above 45 has a probability of 1e-15, so leaving it out halves the work and changes no digit.
    mdp = catalogue.perishable_inventory(life=4, lead_time=2, max_demand=45)
    assert solve(mdp, tol=1e-5).value == pytest.approx(-1501.9648, abs=1e-4)


def test_criss_cross():
    queues = np.array(np.unravel_index(range(64), (4, 4, 4))).T[:, None, None]
    moves = np.array([[[1, 0, 0], [0, 1, 0], [-1, 0, 0], [0, -1, 1], [0, 0, -1]]] * 2)
    moves[0, 3] = moves[1, 2] = 0  # Only the queue that is served can finish a job.
    moved = queues + moves
    reached = np.where(((moved >= 0) & (moved < 4)).all(axis=-1, keepdims=True), moved, queues)
    mdp = catalogue.criss_cross(3, (1, 2), (3, 4, 5), (1, 2, 4))
    assert_same(mdp, reached @ [16, 4, 1], np.arange(1, 6) / 15, -queues @ [1, 2, 4])


@pytest.mark.parametrize(
    ("entry", "options", "complaint"),
    [
        (catalogue.perishable_inventory, {"life": 10**6}, "over the limit"),
        (catalogue.perishable_inventory, {"issuing": "fefo"}, "unknown issuing"),
        (catalogue.criss_cross, {"capacity": 10**4}, "over the limit"),
        (catalogue.criss_cross, {"service_rates": (1, 2)}, "must be 3 numbers"),
    ],
)
def test_bad_parameters(entry, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        entry(**options)
