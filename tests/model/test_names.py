"""A policy that meets another model is matched by its labels."""

from types import SimpleNamespace

import numpy as np
import oracles
import pytest

from tabular_rl import MDP, Discounted, FiniteHorizon, Policy, collect, estimate, evaluate, grade, solve
from tabular_rl.envs import TabularMDPEnv, from_gymnasium
from tabular_rl.model.labels import NamesAsMet
from tabular_rl.planning import occupancy


def permuted(mdp, rng):
    """The same model with its states and actions listed in another order, and the old number of each new state."""
    states, actions = rng.permutation(mdp.n_states), rng.permutation(mdp.n_actions)
    new_state, new_action = np.argsort(states), np.argsort(actions)
    state, action, next_state, *rest = mdp.outcome_table()
    return MDP.from_outcomes(
        new_state[state], new_action[action], new_state[next_state], *rest, n_states=mdp.n_states,
        n_actions=mdp.n_actions, terminal=mdp.terminal[states], initial=mdp.initial[states], discount=mdp.discount,
        state_labels=[mdp.state_labels[each] for each in states],
        action_labels=[mdp.action_labels[each] for each in actions],
    ), states  # fmt: skip


@pytest.mark.parametrize("seed", range(40))
def test_permuting_labels_changes_nothing(seed):
    rng, mdp = np.random.default_rng(seed), oracles.small_mdp(seed, scale=1.0).replace(discount=0.9)
    if seed % 3:
        names = [(f"s{each}", each) if seed % 2 else f"s{each}" for each in range(mdp.n_states)]
        mdp = mdp.replace(state_labels=names, action_labels=[10 - each for each in range(mdp.n_actions)])
    other, order = permuted(mdp, rng)
    by_step = solve(mdp, FiniteHorizon(3)).policy
    for policy, objective in [(solve(mdp), None), (Policy.random(mdp, rng), None), (by_step, FiniteHorizon(3))]:
        assert evaluate(other, policy, objective).values == pytest.approx(
            evaluate(mdp, policy, objective).values[order]
        )
        assert occupancy(other, policy, objective) == pytest.approx(occupancy(mdp, policy, objective)[order])
        assert grade(other, policy).gap == pytest.approx(grade(mdp, policy).gap, abs=1e-9)
    assert grade(mdp, solve(other)).gap == 0
    assert solve(other, warm_start=solve(mdp)).values == pytest.approx(solve(mdp).values[order])


def test_names_that_do_not_fit_are_refused(forest):
    policy = solve(forest).policy
    with pytest.raises(ValueError, match=r"no action for the model's states 'ancient'.*by position"):
        evaluate(forest.replace(state_labels=["young", "grown", "ancient"]), policy)
    with pytest.raises(ValueError, match="takes the actions 'wait', which the model does not have"):
        grade(forest.replace(action_labels=["idle", "cut"]), policy)
    assert grade(forest.replace(action_labels=["wait", "fell"]), policy).gap == 0


def test_a_side_without_names_goes_by_position_unless_the_order_is_an_accident(forest):
    bare = forest.replace(state_labels=None, action_labels=None)
    assert grade(bare, solve(forest)).gap == grade(forest, solve(bare)).gap == 0
    logged = forest.replace(action_labels=NamesAsMet(["wait", "cut"]))
    with pytest.raises(ValueError, match="action_labels="):
        evaluate(bare, solve(logged))


def test_an_action_that_a_log_never_shows_has_no_value():
    cliff = from_gymnasium("CliffWalking-v1")
    best = solve(cliff).policy
    model = estimate(collect(cliff, best, episodes=3, seed=0), discount=0.99)
    assert grade(model, best).score == 1
    reckless = best.actions.copy()
    reckless[25] = 2
    for judge in (grade, evaluate, occupancy, MDP.under):
        with pytest.raises(ValueError, match="action 2 in state 25, which the log never shows"):
            judge(model, reckless)
    with pytest.raises(ValueError, match="never shows"):
        evaluate(model, np.tile(reckless, (20, 1)), FiniteHorizon(20))
    assert evaluate(model, reckless, on_invalid="random").value == pytest.approx(-12.2478977)


def test_only_the_states_that_lead_to_an_unseen_action_are_unknown():
    lines = [(0, 0, 2, 1.0, 1), (0, 1, 1, 1.0, 0), (1, 0, 2, 1.0, 5), (1, 1, 2, 1.0, 7)]
    mdp = MDP.from_outcomes(*zip(*lines, strict=True), terminal=[2], initial=0)
    model = estimate(collect(mdp, [[0.5, 0.5], [1, 0], [1, 0]], episodes=20, seed=0))
    np.testing.assert_allclose(evaluate(model, [0, 1, 0], Discounted(0.9)).values, [1, np.nan, 0])


def test_rounding_noise_is_no_probability(forest):
    assert Policy([[0.8, 0.2, 1 - 0.8 - 0.2]]).probabilities.tolist() == [[0.8, 0.2, 0]]
    assert forest.replace(initial=[0.8, 0.2, 1 - 0.8 - 0.2]).initial[2] == 0


def test_a_bare_table_takes_the_names_of_its_agents_environment(forest):
    agent = SimpleNamespace(env=TabularMDPEnv(forest), policy=np.array([0, 1, 1]))
    other, _ = permuted(forest, np.random.default_rng(3))
    assert grade(other, agent).value == pytest.approx(grade(forest, agent).value)
    assert grade(other, agent.policy).value != pytest.approx(grade(forest, agent).value)


def test_a_series_of_actions_is_read_alike_everywhere(forest):
    actions = solve(forest).to_frame()["action"][::-1]
    assert grade(forest, actions).gap == 0
    assert set(collect(forest, actions, steps=50, seed=0).action) == {0}
    numbered = forest.replace(action_labels=[1, 0])
    for judge in (grade, evaluate, lambda mdp, policy: collect(mdp, policy, steps=1)):
        with pytest.raises(ValueError, match="label"):
            judge(numbered, solve(numbered).to_frame()["action"])
