"""The average reward on long chains: the work must not grow with their length, nor the answer depend on the way."""

import models
import numpy as np
import pytest
from kinds import continuing
from numpy.testing import assert_allclose

from tabular_rl import MDP, Average, evaluate, solve
from tabular_rl.planning.chains import krylov
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.undiscounted import average, gain_bound

KINDS = continuing.KINDS | continuing.LENGTHENING
WITH_ONE_GAIN = [name for name in KINDS if name not in ("ruin", "odds", "multichain")]


def refuse(*_, **__):
    raise AssertionError("a dearer method was needed")


@pytest.mark.parametrize("name", [name for name in WITH_ONE_GAIN if name != "tandem"])
def test_a_long_chain_takes_few_iterations_and_no_fixed_point(name, monkeypatch):
    """Plain policy iteration takes from sixty to hundreds on the admission queue, the repair shop and the river."""
    steps, krylov_steps = [], []
    bicgstab = krylov._bicgstab

    def counted(*arguments):
        norm, count = bicgstab(*arguments)
        krylov_steps.append(count)
        return norm, count

    monkeypatch.setattr(Monitor, "step", lambda *_: steps.append(1))
    monkeypatch.setattr(krylov, "_bicgstab", counted)
    monkeypatch.setattr(average, "LongRun", refuse)
    mdp = KINDS[name](20_000)
    best = solve(mdp, Average())
    assert len(steps) <= 40
    assert sum(krylov_steps) <= 400
    assert best.error_bound <= 1e-9
    assert_allclose(evaluate(mdp, best.policy, Average()).values, best.values, rtol=1e-12)


def test_a_gambler_buys_good_odds_everywhere_in_few_iterations(monkeypatch):
    """From a capital of `s`, the chance of ruin is then `(0.45 / 0.55) ** s`."""
    steps = []
    monkeypatch.setattr(Monitor, "step", lambda *_: steps.append(1))
    best = solve(KINDS["odds"](20_000), Average(), tol=1e-6)
    assert len(steps) <= 150  # Most are for the proof. Plain policy iteration takes several hundred.
    assert np.abs(best.values - (1 - (9 / 11) ** np.arange(20_000))).max() <= 1e-6


@pytest.mark.parametrize("tol", [None, 1e-6])
@pytest.mark.parametrize("name", WITH_ONE_GAIN)
def test_doubles_agree_with_fixed_point(name, tol, monkeypatch):
    mdp = KINDS[name](400)
    best = solve(mdp, Average(), tol=tol)
    monkeypatch.setattr(average, "solve_single_gain", lambda _, rows, *__: (rows, None))
    precise = solve(mdp, Average())
    assert np.abs(best.values - precise.values).max() <= best.error_bound + precise.error_bound
    assert_allclose(best.bias, precise.bias, rtol=1e-10, atol=tol or 1e-10)


def test_a_queue_whose_bias_is_too_large_for_one_double():
    """The length is geometric with a mean of 1.5, and the bias is `-1000 * s * (s + 1) / 0.4` plus a constant."""
    size = 20_000
    length = np.arange(size)
    mdp = continuing.walk(size, [-1, 0, 1], [(0.5, 0.3 - 0.1, 0.3)], -1000.0 * length[:, None])
    result = evaluate(mdp, None, Average(), tol=1e-6)
    assert np.abs(result.values + 1500).max() <= result.error_bound <= 1e-6
    bias = -1000 * length * (length + 1) / 0.4
    assert_allclose(result.bias[:-100], (bias - 0.4 * 0.6**length @ bias)[:-100], rtol=1e-10)


@pytest.mark.parametrize("tol", [None, 1e-3])
def test_of_two_loops_with_one_gain_it_settles_in_that_with_the_better_bias(tol):
    """State 0 can stay for 1 a step, or go round by state 1 for 2 and then 0, which is ahead half of the time."""
    reached = np.array([[0, 1], [0, 0]])[:, :, None]
    mdp = MDP(models.from_successors(reached, 1.0, None, None).transitions, [[1.0, 2.0], [0.0, 0.0]])
    best = solve(mdp, Average(), tol=tol, warm_start=solve(mdp.replace(rewards=[[3.0, 2.0], [0, 0]]), Average()).policy)
    assert best.policy.actions[0] == 1
    assert_allclose(best.bias, [0.5, -0.5])


def test_a_warm_start_leaves_no_trace_in_the_bias_of_a_loop_beside_an_end():
    mdp = MDP.from_outcomes([0, 1, 1], [0, 0, 1], [0, 1, 1], 1.0, [0.0, 1.0, 0.5], [False, True, True])
    assert_allclose(solve(mdp, Average(), warm_start=[7.0, 0.0]).bias, [0, 1], atol=1e-12)


def test_an_action_that_may_end_is_judged_by_the_true_bias():
    """Staying pays 0 for ever and ending pays 1, whatever constant the first guess adds to the bias."""
    mdp = MDP.from_outcomes([0, 0], [0, 1], [0, 0], 1.0, [0.0, 1.0], [False, True])
    assert solve(mdp, Average(), warm_start=[7.0]).bias[0] == 1


def test_regions_with_different_gains_are_proved_by_the_bias(monkeypatch):
    monkeypatch.setattr(gain_bound, "_ComponentSearch", refuse)
    best = solve(KINDS["multichain"](1000), Average())
    assert np.ptp(best.values) > 0.5
    assert best.error_bound < 1e-9


def on_a_line(moves, rewards):
    """Action `a` goes to `moves[a][0]` with the probability `moves[a][2]`, and otherwise to `moves[a][1]`."""
    size = len(rewards[0])
    reached = np.stack([np.stack([first, second], axis=1) for first, second, _ in moves], axis=1).clip(0, size - 1)
    probabilities = np.array([(chance, 1 - chance) for *_, chance in moves])
    return continuing.from_arrays(models.from_successors(reached, probabilities, np.stack(rewards, axis=1), None))


@pytest.mark.parametrize("size", [2000, 10_000])
@pytest.mark.parametrize("kind", ["climb", "walk"])
def test_states_that_can_stay_all_head_for_the_best_place_at_once(kind, size):
    """The long climb takes so many attempts that its bias overflows."""
    state = np.arange(size)
    if kind == "climb":
        move, costs, prizes = (state + 1, 0 * state, 0.9), -state / size, 1.0 * (state == size - 2)
    else:
        move, costs, prizes = (state + 1, state - 1, 0.5), -np.ones(size), state / size
    best = solve(on_a_line([move, (state, state, 0.5)], [costs, prizes]), Average())
    assert best.iterations <= 5
    assert np.abs(best.values - prizes.max()).max() <= best.error_bound <= 1e-12


def three_peaks(size):
    """Drift up, drift down or reset, where holding on to any peak of the rewards is a trap. Also the best gain."""
    state = np.arange(size)
    height = np.sin(20 * state / size)
    moves = [(state + 1, state - 1, 0.7), (state + 1, state - 1, 0.2), (0 * state, 0 * state, 0.5)]
    # Drifting up to a state and down from the next is a birth-death chain, whose weights fall off geometrically.
    weights = np.concatenate([(3 / 7) ** np.arange(60)[::-1], 7 / 8 * (1 / 4) ** np.arange(60)])
    gain = np.correlate(height, weights / weights.sum()).max()
    return on_a_line(moves, [height, height, -1.0 * (state > size // 2)]), gain


@pytest.mark.parametrize("size", [3000, 8000])
def test_a_policy_whose_bias_overflows_in_a_trap_does_not_end_the_solve(size, monkeypatch):
    steps = []
    monkeypatch.setattr(Monitor, "step", lambda *_: steps.append(1))
    mdp, gain = three_peaks(size)
    best = solve(mdp, Average())
    assert len(steps) <= 250  # Most are for the first guess.
    assert_allclose(best.values, gain, rtol=1e-13)
    assert best.error_bound <= 1e-12
    assert np.abs(best.bias).max() < 5 * size  # A drift takes 2.5 steps a state, and each loses at most 2.


def test_the_gain_bound_survives_traps_by_itself(monkeypatch):
    """Its search meets a trap whose values overflow, since nothing has improved the first guess."""
    monkeypatch.setattr(average, "_iterate", average._evaluate)
    mdp, gain = three_peaks(3000)
    best = solve(mdp, Average())
    assert np.abs(best.values - gain).max() <= best.error_bound <= 1e-8
