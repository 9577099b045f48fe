"""Models big and slow-mixing enough to reach every way of evaluating, checked with SciPy alone."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import models
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import sparse
from scipy.sparse.linalg import spsolve

from tabular_rl import MDP, Average, Discounted, FiniteHorizon, Policy, Total, evaluate, jit, solve
from tabular_rl.envs import catalogue, from_gymnasium
from tabular_rl.planning.chains import krylov, linear

MODELS = {
    "random": lambda: models.random(600, 4, 3, 0.9),
    "deterministic": lambda: models.random(2000, 3, 1, 0.9),
    "grid": lambda: models.shuffled(models.grid(40, 0.9)),
    "lake": lambda: models.grid(25, 0.9, walls=0, slip=2 / 3, pits=0.1),
    "queues": lambda: models.queues(30, 0.9),
    "inventory": lambda: models.inventory(200, 25, 0.9),
    "replacement": lambda: models.replacement(1500, 0.9),
    "clusters": lambda: models.clusters(8, 40, 0.9, leak=1e-5),
}


def build(name):
    model = MODELS[name]()
    return MDP(model.transitions, model.rewards)


def assert_optimal(mdp, best, discount):
    rows, matrix = np.arange(mdp.n_states) * mdp.n_actions + best.policy.actions, mdp.transitions
    attained = spsolve(sparse.csc_array(sparse.eye(mdp.n_states) - discount * matrix[rows]), mdp.rewards.ravel()[rows])
    rounding = 1e-14 * np.abs(attained).max() / (1 - discount)
    assert best.error_bound <= 1000 * rounding  # Or a useless bound would pass the checks below.
    assert np.abs(attained - best.values).max() <= best.error_bound + rounding
    gains = mdp.rewards + discount * (matrix @ best.values).reshape(mdp.rewards.shape) - best.values[:, None]
    assert np.abs(gains.max(axis=1)).max() <= (best.error_bound + rounding) * (1 - discount)


@pytest.mark.parametrize("discount", [0.9, 0.999, 0.999999])
@pytest.mark.parametrize("name", MODELS)
def test_discounted(name, discount):
    mdp = build(name)
    best = solve(mdp, Discounted(discount))
    assert_optimal(mdp, best, discount)
    assert solve(mdp, Discounted(discount), warm_start=best).iterations <= 3


@pytest.mark.parametrize("name", MODELS)
def test_the_gain_is_attained_and_cannot_be_beaten(name):
    (matrix, rewards, *_), best = MODELS[name](), solve(build(name), Average())
    gain, bias, (n_states, n_actions) = best.values, best.bias, rewards.shape
    assert best.error_bound < 1e-7
    np.testing.assert_allclose(best.bias_q_values[range(n_states), best.policy.actions], bias, atol=1e-7)

    # The policy's discounted values, from SciPy, are `gain / gap + bias` as the gap to a discount of 1 closes.
    rows, gap = np.arange(n_states) * n_actions + best.policy.actions, 1e-9
    values = spsolve(sparse.csc_array(sparse.eye(n_states) - (1 - gap) * matrix[rows]), rewards.ravel()[rows])
    np.testing.assert_allclose(gap * values, gain + gap * bias, rtol=2e-6, atol=1e-9)

    # The multichain optimality equations: no action raises the gain, and none that keeps it raises the bias.
    gain_rise = (matrix @ gain).reshape(rewards.shape) - gain[:, None]
    bias_rise = rewards + (matrix @ bias).reshape(rewards.shape) - (gain + bias)[:, None]
    assert gain_rise[rewards > -np.inf].max() < 1e-9
    assert bias_rise[gain_rise > -1e-12].max() < 1e-7


@pytest.mark.parametrize("name", ["grid", "lake"])
def test_the_total_is_the_limit_of_horizons(name):
    mdp = build(name)
    best, long = solve(mdp, Total()), solve(mdp, FiniteHorizon(20_000)).values
    np.testing.assert_allclose(best.values, np.where(long < -5000, -np.inf, long), atol=1e-6)
    np.testing.assert_allclose(evaluate(mdp, best.policy, Total()).values, best.values, atol=1e-7)


def test_a_long_river_has_astronomically_rare_states():
    mdp = catalogue.river_swim(200)
    assert solve(mdp, Average()).value == pytest.approx(3 / 7)
    assert evaluate(mdp, np.ones(200, dtype=int), Average()).value == pytest.approx(3 / 7)


def test_the_direct_solver_takes_over(monkeypatch):
    usual_limit = krylov._ITERATIONS_PER_DECADE
    monkeypatch.setattr(krylov, "_ITERATIONS_PER_DECADE", 0)
    matrices = []

    class Watched(linear.FundamentalMatrix):
        def totals(self, reward):
            matrices.append(self)
            return super().totals(reward)

    monkeypatch.setattr(linear, "FundamentalMatrix", Watched)
    mdp = MDP(*models.queues(35, 0.9)[:2])
    assert_optimal(mdp, solve(mdp, Discounted(0.999)), 0.999)
    assert matrices
    assert all(matrix.is_direct for matrix in matrices)

    matrices.clear()
    monkeypatch.setattr(krylov, "_ITERATIONS_PER_DECADE", usual_limit)
    solve(mdp, Discounted(0.999))
    assert not matrices


def test_value_iteration_finishes_on_a_periodic_chain():
    mdp = MDP([np.roll(np.eye(4), 1, axis=1)], [0.1, 0.7, 0.3, 1.9], discount=0.999)
    assert_optimal(mdp, solve(mdp, method="value_iteration"), 0.999)


def answers(mdp):
    results = [solve(mdp), solve(mdp, FiniteHorizon(4)), evaluate(mdp, Policy.uniform(mdp))]
    return [(result.values.tobytes(), result.policy.actions.tobytes()) for result in results]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks_change_nothing():
    mdp, before = catalogue.garnet(40_000, 3, 8), jit.thread_count()
    try:
        jit.set_threads(1)
        expected = answers(mdp)
        jit.set_threads(3)
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(answers, [mdp] * 3)) == [expected] * 3
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(answers, [mdp]).get(60) == expected
    finally:
        jit.set_threads(before)


@pytest.mark.parametrize(("size", "seed"), [(20, 2), (24, 0), (24, 1), (30, 0), (30, 3)])
def test_lakes_where_tied_actions_can_circle_almost_for_ever(size, seed):
    mdp = from_gymnasium(gym.make("FrozenLake-v1", desc=generate_random_map(size, 0.9, seed)))
    best = solve(mdp, Total())
    assert best.error_bound < 1e-9
    assert (solve(mdp, FiniteHorizon(30_000)).values <= best.values + best.error_bound).all()
    np.testing.assert_allclose(evaluate(mdp, best.policy, Total()).values, best.values, atol=2 * best.error_bound)


def corridor(size):
    steps = np.clip(np.arange(size)[:, None, None] + [-1, 1, 0], 0, size - 1).repeat(2, axis=1)
    return models.from_successors(steps, np.array([[0.6, 0.3, 0.1], [0.3, 0.6, 0.1]]), None, None).transitions


@pytest.mark.parametrize("size", [80, 300, 3000])
def test_a_long_corridor(size):
    ends = np.isin(np.arange(size), [0, size - 1])
    best = solve(MDP(corridor(size), np.eye(size)[0], terminal=ends))
    np.testing.assert_allclose(best.values[1:], 1 - 0.5 ** np.arange(size - 1)[::-1], atol=1e-9)
    best = solve(MDP(corridor(size), ends), Average())
    assert (best.value, best.error_bound) == pytest.approx((0.5, 0), abs=1e-6)
