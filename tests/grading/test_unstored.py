"""A model that is not stored gets the grades of the same model read from its outcomes."""

import functools
import json
import math

import gymnasium as gym
import numpy as np
import pytest
from click.testing import CliRunner
from small_step_models import field, shop

import tabular_rl
from tabular_rl import MDP, Average, FiniteHorizon, Policy, from_step, grade
from tabular_rl.agents import PolicyIterationAgent, collect
from tabular_rl.bench import benchmark
from tabular_rl.cli import main
from tabular_rl.envs import Observations, TabularMDPEnv
from tabular_rl.grading import AnswerKey, Tracker
from tabular_rl.grading.regret import Regret
from tabular_rl.planning import always_ends, can_terminate, depth

NOTHING = 0
TASKS = {
    "discounted": (shop, {}, None),
    "horizon": (shop, {}, FiniteHorizon(5)),
    "time limit": (field, {"time_limit": 9}, None),
    "total": (field, {}, None),
    "discounted episodes": (field, {"discount": 0.9}, None),
    "gain by default": (shop, {"discount": 1.0}, None),
}
MEASURES = ("value", "optimal_value", "gap", "score", "gain", "optimal_gain", "optimal_episode_return")


def plain(mdp):
    settings = {name: getattr(mdp, name) for name in ("discount", "time_limit", "initial", "terminal", "state_labels")}
    return MDP.from_outcomes(*mdp.outcome_table(), **settings)


@functools.cache
def keys(task):
    """Those of the plain model, the stored one and the one that is not stored."""
    make, settings, objective = TASKS[task]
    stored, unstored = make().replace(**settings), make(max_memory=NOTHING).replace(**settings)
    assert unstored.stored_rows is None
    return [AnswerKey(mdp, objective) for mdp in (plain(stored), stored, unstored)]


def policies(mdp):
    rng = np.random.default_rng(0)
    return [Policy.random(mdp, 0), *(rng.integers(mdp.n_actions, size=mdp.n_states) for _ in range(3))]


@pytest.mark.parametrize("task", TASKS)
def test_grades_are_those_of_the_plain_model(task):
    reference, *others = keys(task)
    for policy in [*policies(reference.mdp), reference.solution.policy]:
        expected = grade(reference, policy)
        for key in others:
            card = grade(key, policy)
            assert card.objective == expected.objective
            np.testing.assert_allclose(card.evaluation.values, expected.evaluation.values, atol=1e-7)
            for name in MEASURES:
                if name == "gain" and card.policy.horizon is not None and key.mdp.stored_rows is None:
                    assert math.isnan(card.gain)  # It takes a copy of the model for each of the policy's steps.
                    continue
                assert getattr(card, name) == pytest.approx(getattr(expected, name), abs=1e-7, nan_ok=True), name
    assert (card.gap, card.score) == (0, 1)
    assert key.learning_discount == reference.learning_discount
    assert not {"outcomes", "rewards"} & vars(key.mdp).keys()


def test_a_policy_that_ends_from_the_start_only_keeps_its_value():
    reference, _, key = keys("total")
    actions = reference.solution.policy.actions.copy()
    actions[key.mdp.state_labels.index((0, 3))] = 2  # It stays there for ever.
    actions[:3] = 0  # The start never leads there.
    expected, card = grade(reference, actions), grade(key, actions)
    assert math.isfinite(card.value)
    assert np.isneginf(card.evaluation.values).any()
    np.testing.assert_allclose(card.evaluation.values, expected.evaluation.values)


@pytest.mark.parametrize("task", TASKS)
def test_regret_is_that_of_the_plain_model(task):
    log = collect(keys(task)[0].mdp, Policy.uniform(keys(task)[0].mdp), steps=300, seed=0)
    totals = []
    for key in keys(task):
        regret = Regret(key)
        regret.add(log.time, log.state, log.action)
        totals.append(regret.total)
    assert totals[0] > 0
    np.testing.assert_allclose(totals, totals[0], rtol=1e-7)


def test_regret_is_the_same_where_a_table_of_gaps_fits_but_the_model_does_not():
    def step(state, action, event):
        return (state * action + event) % 9, -1.0 * (state - action) ** 2

    totals = []
    for max_memory in (NOTHING, 2000, 10**6):
        mdp = from_step(step, 9, 3, np.full(8, 1 / 8), discount=0.9, max_memory=max_memory)
        assert (mdp.stored_rows is None) == (max_memory < 10**6)
        regret = Regret(AnswerKey(mdp))
        regret.add(np.zeros(27, dtype=int), *np.divmod(np.arange(27), 3))
        totals.append(regret.total)
    np.testing.assert_allclose(totals, totals[-1])


@pytest.mark.parametrize("seed", range(3))
def test_paths_are_those_of_the_plain_model(seed):
    rng = np.random.default_rng(seed)
    successors, ends = rng.integers(3000, size=(3000, 2)), rng.random((3000, 2)) < 0.01 * seed

    def step(state, action):
        return successors[state, action], -1.0, ends[state, action]

    unstored = from_step(step, 3000, 2, initial=0, max_memory=NOTHING)
    mdp = MDP.from_outcomes(np.arange(3000)[:, None], np.arange(2), successors, 1.0, -1.0, ends, initial=0)
    assert (depth(unstored), can_terminate(unstored)) == (depth(mdp), can_terminate(mdp))
    for _ in range(5):
        policy = Policy.from_actions(rng.integers(2, size=3000), 2)
        assert always_ends(unstored, policy) == always_ends(mdp, policy)


def test_what_needs_the_stored_model_is_nan_or_says_so():
    def step(state, action):
        return (state + action) % 3, 1.0 * (state == 2) - 0.1 * action

    mdp = from_step(step, 3, 2, terminal=[], max_memory=NOTHING)
    card = grade(mdp, [1, 1, 1], objective=Average())
    assert card.gap == pytest.approx(1 - (1 / 3 - 0.1))
    assert math.isnan(card.score)  # The policy that always stays has a gain that depends on the state.
    with pytest.raises(ValueError, match="max_memory"):
        card.worst_states()
    assert tabular_rl.plot(card).axes

    with pytest.raises(ValueError, match="max_memory"):
        benchmark([mdp], ["random"], steps=5, objective=Average(), workers=1)

    rows = []
    tracker = Tracker(card.key, Observations(3), lambda row, _: rows.append(row))
    tracker.checkpoint(0, [0, 0, 0])
    tracker.checkpoint(0, [1, 1, 1])
    np.testing.assert_allclose([row["gap"] for row in rows], [math.nan, card.gap])


def test_the_planning_agent_is_optimal_and_its_episodes_end():
    mdp = field(max_memory=NOTHING)
    agent = PolicyIterationAgent(mdp).learn(100)
    assert grade(mdp, agent).gap == 0
    assert collect(mdp, agent, episodes=3, seed=0).n_episodes == 3


def test_a_benchmark_gives_the_same_results_in_workers_and_without_storing():
    agents = ["q-learning", "ucrl2"]
    stored = benchmark([shop()], agents, steps=300, seeds=1, checkpoints=2, workers=1)
    unstored = benchmark([shop(max_memory=NOTHING)], agents, steps=300, seeds=1, checkpoints=2, workers=2)
    columns = ["value", "score", "regret", "behaviour_value"]
    np.testing.assert_allclose(unstored.curves[columns], stored.curves[columns], atol=1e-7)


def test_the_command_line_solves_a_model_that_is_not_stored():
    gym.register("Unstored-v0", lambda: TabularMDPEnv(shop(max_memory=NOTHING)))
    try:
        printed = CliRunner().invoke(main, ["solve", "Unstored-v0", "--json"]).stdout
    finally:
        del gym.registry["Unstored-v0"]
    assert json.loads(printed)["value"] == pytest.approx(keys("discounted")[0].solution.value)
