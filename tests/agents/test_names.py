"""Agents, their files, `collect` and `simulate` go by labels, so renumbering a model changes nothing."""

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO, RecurrentPPO

from tabular_rl import MDP, Policy, collect, estimate, grade, solve
from tabular_rl.agents import BeliefAgent, QLearning, load_agent, make_agent, simulate
from tabular_rl.envs import HiddenBitEnv, TabularMDPEnv
from tabular_rl.latent import HiddenContext
from tabular_rl.model.labels import NamesAsMet


def labelled(seed):
    """Moves are certain, so a deterministic policy has one path."""
    rng, (state, action) = np.random.default_rng(seed), np.indices((6, 3))
    return MDP.from_outcomes(
        state, action, rng.integers(6, size=(6, 3)), 1, rng.random((6, 3)), initial=0, discount=0.9, time_limit=8,
        state_labels=[("room", number) for number in range(6)], action_labels=["a", "b", "c"],
    )  # fmt: skip


def renumbered(mdp, states, actions):
    """State `s` becomes number `states[s]`."""
    table, old_states, old_actions = mdp.outcome_table(), np.argsort(states), np.argsort(actions)
    return MDP.from_outcomes(
        states[table.state], actions[table.action], states[table.next_state], *table[3:],
        initial=mdp.initial[old_states], discount=mdp.discount, time_limit=mdp.time_limit,
        state_labels=[mdp.state_labels[state] for state in old_states],
        action_labels=[mdp.action_labels[action] for action in old_actions],
    )  # fmt: skip


def hidden(mdp):
    return gym.wrappers.TransformReward(TabularMDPEnv(mdp), float)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("build", [TabularMDPEnv, hidden, lambda mdp: HiddenBitEnv([mdp, mdp])])
def test_renumbering_changes_nothing(seed, build):
    mdp, rng = labelled(seed), np.random.default_rng(seed)
    other = renumbered(mdp, rng.permutation(6), np.array([1, 2, 0]))
    learner = QLearning(build(mdp), seed=0).learn(300)
    assert learner.behaviour_policy.state_labels == learner.policy.state_labels == mdp.state_labels
    for agent in (solve(mdp), solve(mdp).policy, learner, make_agent("psrl", mdp, seed=0).learn(100)):
        expected = grade(mdp, agent).episode_return
        assert simulate(build(other), agent, episodes=2).mean == pytest.approx(expected)
        assert grade(other, agent).episode_return == pytest.approx(expected)

    learner.save("agent.npz")
    np.testing.assert_array_equal(load_agent("agent.npz", build(mdp)).q_values, learner.q_values)
    with pytest.raises(ValueError, match="in the same order"):
        load_agent("agent.npz", build(other))
    load_agent("agent.npz", build(other.replace(state_labels=None, action_labels=None)))


def test_other_names_are_refused():
    mdp = labelled(0)
    with pytest.raises(ValueError, match="no action for the model's states"):
        collect(mdp.replace(state_labels=list("uvwxyz")), solve(mdp), steps=1)


def test_names_from_a_log_do_not_fit_bare_numbers():
    policy = Policy.from_actions([0] * 16, 4, action_labels=NamesAsMet(["up", "left", "down", "right"]))
    for env in ("FrozenLake-v1", gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), float)):
        with pytest.raises(ValueError, match="names from a log"):
            collect(env, policy, steps=1)


def test_the_belief_agent_is_matched_by_name():
    mdps = [labelled(0), labelled(0).replace(rewards=-labelled(0).rewards)]
    rollouts = collect(HiddenBitEnv(mdps), Policy.uniform(mdps[0]), episodes=300, seed=0)
    agent = BeliefAgent(HiddenContext(seed=0).fit(rollouts))
    others = [renumbered(mdp, np.array([3, 0, 5, 1, 2, 4]), np.array([1, 2, 0])) for mdp in mdps]
    for prior in (0, 1):
        same, other = (simulate(HiddenBitEnv(each, prior=prior), agent, episodes=2) for each in (mdps, others))
        assert same.mean == other.mean
    with pytest.raises(ValueError, match="lack the states"):
        simulate(HiddenBitEnv([mdp.replace(state_labels=list("uvwxyz")) for mdp in mdps]), agent)


class AlwaysLeft:
    def predict(self, observation):
        return 3, None


@pytest.mark.parametrize("agent", [np.full(48, 3), AlwaysLeft()])
def test_actions_that_a_log_never_shows_are_refused(agent):
    best = make_agent("policy-iteration", "CliffWalking-v1")
    model = estimate(collect("CliffWalking-v1", best, episodes=2), discount=0.99)
    assert collect(model, best, steps=13).reward.sum() == -13
    with pytest.raises(ValueError, match="never shows"):
        collect(model, agent, steps=5)


def test_a_maskable_network_sees_the_masks_of_an_environment_without_a_model():
    env = gym.make("tabular_rl/Gambler-v0", goal=8, time_limit=5, on_invalid="raise")
    model = MaskablePPO("MlpPolicy", env, seed=0)
    played = [collect(each, model, steps=60, seed=0).action for each in (env, gym.wrappers.TransformReward(env, float))]
    np.testing.assert_array_equal(*played)


def test_a_recurrent_network_is_played_with_its_memory():
    env = gym.make("tabular_rl/RiverSwim-v0", time_limit=5)
    model = RecurrentPPO("MlpLstmPolicy", env, seed=0, policy_kwargs={"lstm_hidden_size": 4, "net_arch": []})
    for weights in model.policy.parameters():
        weights.data.normal_()
    rollouts, memory = collect(env, model, episodes=4, seed=0), None
    for step, state in enumerate(rollouts.state):
        action, memory = model.predict(state, memory, np.array([step % 5 == 0]), deterministic=True)
        assert action == rollouts.action[step]
    assert simulate(env, model, episodes=4, seed=0).mean == pytest.approx(rollouts.returns.mean())
    sampled = [collect(env, model, steps=40, seed=1, deterministic=False).action for _ in range(2)]
    np.testing.assert_array_equal(*sampled)
