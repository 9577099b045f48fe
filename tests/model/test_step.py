"""`from_step` against `from_function` and plain NumPy."""

import copy
import pickle
import subprocess
import sys
from collections import namedtuple
from types import ModuleType

import numba
import numpy as np
import pytest

from tabular_rl import MDP, Policy, evaluate, from_function, from_step, solve
from tabular_rl.jit import set_threads, thread_count
from tabular_rl.model import StepMDP
from tabular_rl.model.stepping import mdp as step_mdp
from tabular_rl.model.stepping import rows as step_rows

SHAPE, S, A, E = (3, 4), 12, 3, 5


def shop_step(stock, order, demand):
    fresh, old = stock
    left = max(fresh - max(demand - old, 0), 0)
    return (order, left), -3.0 * order - 5 * max(demand - fresh - old, 0)


def shop(**options):
    return from_step(shop_step, {"fresh": 6, "old": 6}, 6, np.arange(1, 9) / 36, discount=0.9, **options)


def dense(rows, n_states):
    """The rows as one matrix, with the ending and the reward as two more columns."""
    matrix = np.zeros((len(rows.reward), n_states))
    owner = np.repeat(np.arange(len(rows.reward)), np.diff(rows.start))
    matrix[owner, rows.successor] = rows.probability  # A repeated successor would be lost.
    return np.column_stack([matrix, rows.ending, rows.reward])


def by_outcome(mdp):
    """The probability of each (state, action, next state, reward, terminated)."""
    found = {}
    for state, action, reached, probability, reward, ends in zip(*mdp.outcome_table(), strict=True):
        key = (state, action, reached, reward, ends)
        found[key] = found.get(key, 0) + probability
    return found


def assert_same(mdp, expected):
    np.testing.assert_array_equal(mdp.terminal, expected.terminal)
    np.testing.assert_array_equal(mdp.action_mask, expected.action_mask)
    np.testing.assert_allclose(mdp.initial, expected.initial)
    np.testing.assert_allclose(mdp.rewards, expected.rewards, atol=1e-14)
    assert by_outcome(mdp) == pytest.approx(by_outcome(expected))


def random_models(seed, **options):
    """One random model twice: from a step function that reads tables, and from those tables."""
    rng = np.random.default_rng(seed)
    reached, reward = rng.integers(S, size=(S, A, E)), rng.integers(-2, 3, size=(S, A, E)).astype(float)
    reached = np.where(rng.random((S, A, E)) < 0.4, reached[:, :, :1], reached)
    ends = rng.random((S, A, E)) < 0.15 * (seed % 2)
    idle = rng.random(S) < 0.2
    reached[idle], reward[idle] = np.flatnonzero(idle)[:, None, None], 0.0
    reward[(rng.random(S) < 0.3) & ~(idle & (seed % 3 == 0)), 1] = -np.inf  # Declared ends are never stepped.
    mask = np.column_stack([np.ones((S, 2), bool), rng.random(S) < 0.7])
    weights = rng.random([(1, 1, E), (S, 1, E), (1, A, E), (S, A, E), (S, A, E)][seed % 5])
    weights[..., 1:] *= rng.random(weights[..., 1:].shape) < 0.7
    probability = weights / weights.sum(axis=2, keepdims=True)
    impossible = np.broadcast_to(probability == 0, reached.shape)

    def step(state, action, event):
        at = (state.x * 4 + state.y, action, event)
        if impossible[at] or not mask[at[:2]]:
            raise RuntimeError("this is never stepped")
        return divmod(reached[at], 4), reward[at], ends[at]

    events = probability if seed % 5 < 4 else lambda state, action: probability[state.x * 4 + state.y, action]
    common = {"action_mask": mask, "discount": 0.9, "terminal": None if seed % 3 else idle}
    state, action, _ = np.ix_(range(S), range(A), range(E))
    listed = MDP.from_outcomes(state, action, reached, probability, reward, ends, **common)
    return from_step(step, {"x": 3, "y": 4}, A, events, **common, **options), listed


def expected_rows(mdp):
    matrix = np.zeros((mdp.n_states, mdp.n_actions, mdp.n_states + 2))
    for state, action, reached, probability, _, ends in zip(*mdp.outcome_table(), strict=True):
        is_ending = mdp.terminal[state] or (ends and not mdp.terminal[reached])
        matrix[state, action, -2 if is_ending else reached] += probability
    matrix[..., -1] = np.where(mdp.action_mask, mdp.rewards, -np.inf)
    return matrix


@pytest.mark.parametrize("seed", range(6))
def test_random_models_equal_their_tables(seed, monkeypatch):
    monkeypatch.setattr(step_rows, "_PIECE", 60)  # So that there are several pieces and rounds.
    mdp, listed = random_models(seed)
    assert_same(mdp, listed)
    expected = expected_rows(listed)
    chosen = np.random.default_rng(seed).integers(A, size=7)
    for each in (mdp, mdp.replace(max_memory=0)):
        np.testing.assert_allclose(dense(each.rows(0, S), S), expected.reshape(S * A, -1), atol=1e-14)
        np.testing.assert_allclose(dense(each.rows(3, 10), S), expected[3:10].reshape(7 * A, -1), atol=1e-14)
        np.testing.assert_allclose(dense(each.rows(3, 10, chosen), S), expected[range(3, 10), chosen], atol=1e-14)
        np.testing.assert_allclose(each.rewards, listed.rewards, atol=1e-14)
        assert each.n_entries == np.count_nonzero(expected[..., :S])
        assert len(each.rows(4, 4).reward) == 0
    np.testing.assert_allclose(solve(mdp).values, solve(listed).values, atol=1e-9)


@pytest.mark.parametrize("seed", [1, 3, 4])
def test_the_sampler_follows_the_model(seed):
    mdp, listed = random_models(seed)
    draws = (np.arange(200) + 0.5) / 200
    seen = {}
    for state, action in np.argwhere(mdp.action_mask).tolist():
        for draw in draws:
            key = (state, action, *mdp.sampler(state, action, draw))
            seen[key] = seen.get(key, 0) + 1 / len(draws)
    expected = by_outcome(listed)
    assert set(seen) <= set(expected)
    assert {key: seen.get(key, 0) for key in expected} == pytest.approx(expected, abs=E / len(draws))


def test_it_agrees_with_from_function():
    mdp = shop(initial=(0, 0))
    other = from_function(
        lambda stock, order: [((demand + 1) / 36, *shop_step(stock, order, demand)) for demand in range(8)],
        start=(0, 0),
        actions=range(6),
        discount=0.9,
    )
    places = [mdp.state_labels.index(label) for label in other.state_labels]
    np.testing.assert_allclose(solve(mdp).values[places], solve(other).values)
    assert solve(mdp).value == pytest.approx(solve(other).value)
    assert mdp.state_labels[8] == (1, 2)
    assert mdp.state_labels[8].old == 2


def test_threads_change_nothing():
    def made(threads):
        before = thread_count()
        set_threads(threads)
        try:
            return from_step(shop_step, {"fresh": 60, "old": 60}, 60, np.full(20, 0.05))
        finally:
            set_threads(before)

    for one, several in zip(made(1).stored_rows, made(3).stored_rows, strict=True):
        np.testing.assert_array_equal(one, several)


def test_rows_are_stored_exactly_when_they_fit(monkeypatch):
    monkeypatch.setattr(step_rows, "_PIECE", 10)

    def made(max_memory):  # The first states have the most successors, so a forecast from them is too high.
        return from_step(lambda state, _, event: (event if state < 20 else 0, 1.0), 99, 1, [0.25] * 4, **max_memory)

    size = 20 * 99 + 12 * (4 * 20 + 79)
    assert made({"max_memory": size - 1}).stored_rows is None
    np.testing.assert_array_equal(dense(made({"max_memory": size}).stored_rows, 99), dense(made({}).stored_rows, 99))
    with pytest.raises(ValueError, match="max_memory"):
        made({"max_memory": 21 * (4 * 20 + 79) - 1}).outcome_table()


def test_a_fair_bet_is_worth_exactly_nothing_and_noise_is_cleared():
    prizes = np.array([0.1, 0.2, -0.3, 1e9])
    mdp = from_step(lambda state, _, event: (state, prizes[event]), 1, 1, [1 / 3, 1 / 3, 1 / 3, 1 - 0.8 - 0.2])
    assert mdp.rewards[0, 0] == 0
    assert not mdp.terminal[0]


def test_rescaling():
    mdp = from_step(lambda state, _, event: (event, 1.0 * event), 2, 1, [1, 3], rescale=True)
    np.testing.assert_allclose(dense(mdp.stored_rows, 2), [[0.25, 0.75, 0, 0.75]] * 2)


def test_a_forbidden_action_may_lead_anywhere():
    mdp = from_step(lambda state, move: (state + move, 1.0 if 0 <= state + move < 3 else -np.inf), 3, [-1, 1])
    assert mdp.action_mask.tolist() == [[False, True], [True, True], [True, False]]
    assert mdp.action_labels == (-1, 1)


def test_components_may_have_the_names_of_a_tuples_methods():
    mdp = from_step(lambda state, _: (state, state.count + 2.0 * state.index), {"count": 2, "index": 2}, 1)
    assert mdp.rewards.ravel().tolist() == [0, 2, 1, 3]


def test_masks_from_functions():
    mdp = from_step(
        lambda state, action: ((state.x + action.dx, state.y + action.dy), -1.0),
        states={"x": 3, "y": 4},
        actions={"dx": 2, "dy": 2},
        terminal=lambda state: state == (2, 3),
        action_mask=lambda state, action: state.x + action.dx < 3 and state.y + action.dy < 4 and action != (0, 0),
    )
    x, y = np.indices(SHAPE)
    np.testing.assert_allclose(solve(mdp).values.reshape(SHAPE), -np.maximum(2 - x, 3 - y))


Swapped = namedtuple("Swapped", "y x")
MOVES = [(0, 1), (1, 1)]


def mixes_tuples(state, action):
    reached = state if state.y == 3 else (state.x, state.y + 1)
    if state.y == 3:
        return state, 1
    return reached, 1.0


@pytest.mark.parametrize(
    "step",
    [
        mixes_tuples,
        lambda state, _: (Swapped(x=state.x, y=min(state.y + 1, 3)), 1),
        lambda state, _: ([state.x, min(state.y + 1, 3)], True),
        lambda state, _: (np.array([state.x, min(state.y + 1, 3)]), 1.0, 0),
        lambda state, _: ((float(state.x), np.uint8(min(state.y + 1, 3))), np.where(True, 1.0, 2.0)),
        lambda state, action, last=3: ((state.x + MOVES[action][0], min(state.y + MOVES[action][1], last)), 1.0),
    ],
)
def test_forms_of_a_result(step):
    rows = from_step(step, {"x": 3, "y": 4}, 1).stored_rows
    assert rows.successor.tolist() == [1, 2, 3, 3, 5, 6, 7, 7, 9, 10, 11, 11]
    assert rows.reward.tolist() == [1] * 12


PRICES = np.array([1.0, 2.0])
TAX = 0.5
settings = ModuleType("settings")
settings.fee = 0.25


@numba.njit
def taxed(price):
    return price + TAX


def factorial(count):
    return 1 if count < 2 else count * factorial(count - 1)


def test_a_model_keeps_the_globals_that_it_was_made_with(monkeypatch):
    def step(state, action):
        return state, taxed(PRICES[state]) + settings.fee + factorial(3)

    taxed(1.0)  # Numba now holds the old tax in this function.
    old = from_step(step, 2, 1, max_memory=0)
    monkeypatch.setitem(globals(), "TAX", 1.5)
    monkeypatch.setattr(settings, "fee", 10.25)
    PRICES[0] += 100
    try:
        assert from_step(step, 2, 1).rewards.tolist() == [[118.75], [19.75]]
        for each in (old, pickle.loads(pickle.dumps(old))):
            assert each.rewards.tolist() == [[7.75], [8.75]]
            assert each.sampler(0, 0, 0.5) == (0, 7.75, False)
    finally:
        PRICES[0] -= 100


def test_compiled_functions_work_and_keep_their_declared_types():
    assert from_step(numba.njit(lambda state, _: (state, 1.0)), 2, 1).rewards.tolist() == [[1], [1]]
    halved = numba.njit("float64(float64)")(lambda price: price / 2)
    assert from_step(lambda state, _: (state, halved(state + 1)), 2, 1).rewards.tolist() == [[0.5], [1]]
    rounded = numba.njit("int64(float64)")(lambda price: price)
    model = from_step(lambda state, _: (state, rounded(state + 1.5)), 2, 1)
    assert pickle.loads(pickle.dumps(model)).replace(max_memory=0).rewards.tolist() == [[1], [2]]

    @numba.njit(locals={"whole": numba.int64})
    def floored(price):
        whole = price
        return whole

    assert from_step(lambda state, _: (state, floored(state + 1.5)), 2, 1).rewards.tolist() == [[1], [2]]


def test_equal_functions_are_compiled_once_and_others_are_told_apart():
    def made(bonus, actions=(1, 2)):
        return from_step(lambda state, action: (state, bonus + action), 1, actions)

    def address(mdp):
        return mdp._dynamics.maker.program.step_code.address

    assert address(made(1)) == address(made(1))
    assert made(2).rewards.tolist() == [[3, 4]]
    assert made(1, (1, 3)).rewards.tolist() == [[2, 4]]


@pytest.mark.parametrize("seed", [0, 4])
def test_replace_follows_the_rules_of_any_model(seed):
    mdp, listed = random_models(seed)
    rng = np.random.default_rng(seed)
    for changes in (
        {"discount": 0.5, "initial": 3},
        {"action_mask": mdp.action_mask & [True, False, True]},
        {"rewards": rng.normal(size=(S, A)) * ~mdp.terminal[:, None]},
        {"rewards": rng.normal(size=S), "terminal": mdp.terminal},
    ):
        changed = mdp.replace(**changes)
        assert isinstance(changed, StepMDP)
        assert changed.fingerprint != mdp.fingerprint
        assert_same(changed, listed.replace(**changes))
    assert mdp.replace(discount=0.5).stored_rows is mdp.stored_rows
    assert changed.replace(terminal=lambda state: state.x >= 0).terminal.all()
    with pytest.raises(ValueError, match="can only forbid more"):
        mdp.replace(action_mask=None)


@pytest.mark.parametrize(("seed", "is_random"), [(5, False), (3, True), (4, True)])
def test_under_a_policy_without_listing_outcomes(seed, is_random, monkeypatch):
    mdp, listed = random_models(seed)
    weights = np.random.default_rng(seed).random((S, A)) * mdp.action_mask
    policy = weights / weights.sum(axis=1, keepdims=True) if is_random else weights.argmax(axis=1)
    assert_same(mdp.under(policy).mdp, listed.under(policy).mdp)
    monkeypatch.setattr(step_mdp, "_LISTED_BYTES", 0)
    chain = mdp.under(policy)
    assert isinstance(chain.mdp, StepMDP)
    assert_same(chain.mdp, listed.under(policy).mdp)
    np.testing.assert_allclose(evaluate(chain).values, evaluate(listed, policy).values, atol=1e-9)


def test_a_model_that_does_not_fit_is_never_expanded():
    mdp = shop(max_memory=0)
    for each in (copy.copy(mdp), copy.deepcopy(mdp), pickle.loads(pickle.dumps(mdp)), mdp.replace(time_limit=None)):
        assert each.fingerprint == shop().fingerprint
        assert repr(each).startswith("StepMDP(36 states, 6 actions")
        assert not each.action_mask.flags.writeable
    assert mdp.under(Policy.uniform(mdp)).mdp.stored_rows is None


def test_a_pickle_opens_in_another_process_even_without_compiling():
    code = (
        "import os, pickle, sys; os.environ['NUMBA_DISABLE_JIT'] = '1'; mdp = pickle.load(sys.stdin.buffer); "
        "print(mdp.stored_rows.successor.sum(), mdp.sampler(9, 2, 0.5), mdp.fingerprint)"
    )
    mdp = shop()
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(mdp), capture_output=True, check=True)
    assert (
        done.stdout.decode().strip() == f"{mdp.stored_rows.successor.sum()} {mdp.sampler(9, 2, 0.5)} {mdp.fingerprint}"
    )


def test_progress(capsys):
    shop(progress=True)
    assert "from_step" in capsys.readouterr().err
