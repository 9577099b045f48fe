"""Every objective and method against enumeration of all policies. The true error never exceeds the bound."""

import functools
import os

import numpy as np
import oracles
import pytest
from oracles import assert_within, small_mdp

from tabular_rl import Average, Discounted, FiniteHorizon, Policy, Total, evaluate, solve
from tabular_rl.planning.core.methods import METHODS

SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", 100)))


def values_of(mdp, policy):
    return functools.partial(oracles.discounted_values, *oracles.dense(mdp), policy.probabilities)


@pytest.mark.parametrize("seed", SEEDS)
def test_discounted(seed):
    mdp, discount = small_mdp(seed), [0.0, 0.5, 0.9, 0.99, 0.999999][seed % 5]
    truth, scale = oracles.best_discounted_values(mdp, discount), np.abs(mdp.rewards).max()
    starts = [{"warm_start": Policy.random(mdp, seed)}, {"warm_start": np.arange(mdp.n_states) * scale}]
    methods = [{"method": method} for method in (METHODS if discount < 0.999 else ["linear_program"])]
    for options in [{}, {"trace": True}, {"tol": (scale or 1) / 10}, *starts, *methods]:
        best = solve(mdp, Discounted(discount), **options)
        assert_within(best.values, truth, best.error_bound)
        assert_within(np.zeros(len(truth)), truth - values_of(mdp, best.policy)(discount), best.error_bound)
        assert best.error_bound <= options.get("tol", 1e-13 * scale / (1 - discount) ** 2)
    policy = Policy.random(mdp, seed)
    result = evaluate(mdp, policy, Discounted(discount))
    assert_within(result.values, values_of(mdp, policy)(discount), result.error_bound)


@pytest.mark.parametrize("seed", SEEDS)
def test_finite_horizon(seed):
    mdp, rng = small_mdp(seed), np.random.default_rng(seed)
    last = rng.normal(size=mdp.n_states) * ~mdp.terminal
    steps, discount = seed % 9, [1.0, 0.9][seed % 2]
    objective, truth = FiniteHorizon(steps, discount, last), oracles.horizon_values(mdp, steps, discount, last)
    best = solve(mdp, objective)
    assert_within(best.values, truth, best.error_bound)
    attained = oracles.horizon_values(mdp, steps, discount, last, best.policy.probabilities)
    assert_within(np.zeros(len(truth)), truth - attained, best.error_bound)
    np.testing.assert_array_equal(best.values_by_step[[0, -1]], [best.values, last])
    by_step = Policy([Policy.random(mdp, step).probabilities for step in range(9)])
    for policy in (Policy.random(mdp, seed), by_step, best.policy):
        result = evaluate(mdp, policy, objective)
        truth = oracles.horizon_values(mdp, steps, discount, last, policy.probabilities)
        assert_within(result.values, truth, result.error_bound)


@pytest.mark.parametrize("seed", SEEDS)
def test_average(seed):
    mdp = small_mdp(seed)
    gain, bias = oracles.gain_and_bias(functools.partial(oracles.best_discounted_values, mdp))
    scale = np.abs(mdp.rewards).max()
    for options in [{"trace": True}, {"warm_start": Policy.random(mdp, seed)}, *({"method": m} for m in METHODS)]:
        best = solve(mdp, Average(), **options)
        assert_within(best.values, gain, best.error_bound)
        attained, own_bias = oracles.gain_and_bias(values_of(mdp, best.policy))
        assert_within(np.zeros(len(gain)), gain - attained, best.error_bound)
        assert_within(best.bias, own_bias, 1e-10 * scale)
        assert (best.bias >= bias.astype(float) - 1e-10 * scale).all()
        assert best.error_bound <= 1e-10 * scale
    policy = Policy.random(mdp, seed)
    result = evaluate(mdp, policy, Average())
    assert_within(result.values, oracles.gain_and_bias(values_of(mdp, policy))[0], result.error_bound)


def assert_total(result, values_at, scale):
    gain, bias = oracles.gain_and_bias(values_at)
    trapped = gain < -1e-13 * scale - 1e-30
    np.testing.assert_array_equal(np.isneginf(result.values), trapped)
    assert_within(result.values[~trapped], bias[~trapped], result.error_bound) if not trapped.all() else None


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("signs", [(-1, -2, 0), (0, 0, 0, 1), (-3, -1, -1, 0, 1)])
def test_total(seed, signs):
    mdp = small_mdp(seed, signs=signs, ends=0.25)
    best_values, scale = (
        functools.cache(functools.partial(oracles.best_discounted_values, mdp)),
        np.abs(mdp.rewards).max(),
    )
    gain = oracles.gain_and_bias(best_values)[0].max()
    if 1e-30 < gain <= 1e-13 * scale:
        pytest.skip("a loop's rewards cancel but for rounding, which the planner takes for 0 and the oracle does not")
    if gain > 1e-30:
        with pytest.raises(ValueError, match="without end"):
            solve(mdp, Total())
        return
    starts = [{"warm_start": Policy.random(mdp, seed)}, {"warm_start": np.arange(mdp.n_states) * scale}]
    tols = [{"tol": share * (scale or 1)} for share in (10, 1e-3, 1e-9)]
    for options in [{"trace": True}, *starts, *tols, *({"method": method} for method in METHODS)]:
        try:
            best = solve(mdp, Total(), **options)
        except ValueError as error:
            if "no limit" not in str(error) or not min(signs) < 0 < max(signs):
                raise
            # Only a loop whose rewards cancel exactly has no limit: the least extra reward makes it endless.
            with pytest.raises(ValueError, match="without end"):
                solve(mdp.replace(rewards=mdp.rewards + 1e-6 * scale * (mdp.rewards != 0)), Total())
            return
        assert_total(best, best_values, scale)
        assert_total(best, values_of(mdp, best.policy), scale)
        assert best.error_bound <= options.get("tol", 1e-9 * scale)
    if min(signs) == 0 or max(signs) == 0:
        policy = Policy.random(mdp, seed)
        for options in [{}, tols[1]]:
            assert_total(evaluate(mdp, policy, Total(), **options), values_of(mdp, policy), scale)
