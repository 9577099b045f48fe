import math

import numpy as np
import oracles
import pytest

from tabular_rl import MDP, MRP, Average, Discounted, FiniteHorizon, Policy, Total, collect, evaluate
from tabular_rl.envs import catalogue, from_gymnasium
from tabular_rl.planning import (
    ending_probability,
    episode_length,
    occupancy,
    reachable_states,
    return_variance,
    stationary_distribution,
)


@pytest.mark.parametrize("seed", range(60))
def test_against_matrix_powers(seed):
    mdp = oracles.small_mdp(seed, scale=1.0)
    policy = Policy.random(mdp, seed) if seed % 2 else Policy.of(mdp, np.zeros(mdp.n_states, dtype=int))
    going = (oracles.dense(mdp)[0].astype(float) * policy.probabilities[:, :, None]).sum(axis=1)
    start, eye = mdp.initial * ~mdp.terminal, np.eye(mdp.n_states)
    lazy = np.linalg.matrix_power((eye + going) / 2, 2**18)
    np.testing.assert_allclose(
        occupancy(mdp, policy, Discounted(0.9)), start @ np.linalg.inv(eye - 0.9 * going), atol=1e-9
    )
    np.testing.assert_allclose(occupancy(mdp, policy, FiniteHorizon(2)), start + start @ going, atol=1e-12)
    np.testing.assert_allclose(occupancy(mdp, policy, Average()), start @ lazy, atol=1e-7)
    assert stationary_distribution(mdp, policy).sum() == pytest.approx(1)
    np.testing.assert_allclose(ending_probability(mdp, policy), 1 - lazy.sum(axis=1), atol=1e-7)
    np.testing.assert_allclose(ending_probability(mdp, policy, steps=2), 1 - (going @ going).sum(axis=1), atol=1e-12)
    assert np.isinf(episode_length(mdp, policy)).tolist() == (lazy.sum(axis=1) > 1e-9).tolist()
    assert np.isinf(occupancy(mdp, policy, Total())).tolist() == (start @ lazy > 1e-9).tolist()


def test_closed_forms():
    walk = catalogue.random_walk().replace(time_limit=None)
    policy, place = Policy.uniform(walk), np.arange(7)
    np.testing.assert_allclose(episode_length(walk, policy, steps=math.inf), place * (6 - place))
    np.testing.assert_allclose(return_variance(walk, policy), place / 6 * (1 - place / 6), atol=1e-12)
    np.testing.assert_allclose(stationary_distribution(walk, policy), [0.5, 0, 0, 0, 0, 0, 0.5])
    assert reachable_states(walk, np.ones(7, dtype=int)).tolist() == [False] * 3 + [True] * 4
    assert reachable_states(from_gymnasium("Taxi-v4")).sum() == 404
    np.testing.assert_allclose(stationary_distribution(MRP([[0.9, 0.1], [0.3, 0.7]], [1, 0])), [0.75, 0.25])
    coin = MDP.from_outcomes(0, 0, 0, 0.5, [1, -1])
    assert return_variance(coin, None, Discounted(0.5))[0] == pytest.approx(4 / 3)
    assert (evaluate(coin).value, return_variance(coin)[0]) == (0, np.inf)


def test_against_episodes():
    mdp = from_gymnasium("CliffWalkingSlippery-v1").replace(time_limit=40, initial=22)
    policy = Policy.random(mdp, 3)
    rollouts = collect(mdp, policy, episodes=40_000, seed=0)
    oracles.assert_mean_is(rollouts.lengths, episode_length(mdp, policy)[22])
    oracles.assert_mean_is(rollouts.terminated[rollouts.starts[1:] - 1], ending_probability(mdp, policy)[22])
    oracles.assert_mean_is((rollouts.returns - evaluate(mdp, policy).value) ** 2, return_variance(mdp, policy)[22])


@pytest.mark.parametrize("objective", [Total(), FiniteHorizon(3)])
def test_a_large_certain_payment_adds_no_variance(objective):
    coin = MRP([[0, 0.5, 0.5, 0], [0, 0, 0, 1], [0, 0, 0, 1], [0, 0, 0, 1]], [-1e15, 0, 0.001, 0])
    assert return_variance(coin, objective=objective)[0] == pytest.approx(0.001**2 / 4, rel=1e-12, abs=0)
