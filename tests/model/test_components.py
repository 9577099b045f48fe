"""Labels made of components: against the list that they stand for, and at a size that cannot be listed."""

import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tabular_rl
from tabular_rl import MDP, Policy, Rollouts, evaluate, solve
from tabular_rl.agents import QLearning, collect
from tabular_rl.bench.dependencies.fingerprints import fingerprint
from tabular_rl.cli import main
from tabular_rl.envs import TabularMDPEnv
from tabular_rl.io import load, save
from tabular_rl.model import Components, checked_labels, describe, places, state_number

SIZES = [{"a": 4}, {"a": 3, "b": 3}, {"a": 2, "b": 3, "c": 4}, {"a": 2, "b": 3, "c": 1, "d": 2, "e": 2}]


def model(sizes, **options):
    labels = Components(sizes)
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(len(labels)), (2, len(labels)))
    return MDP(transitions, rng.normal(size=(len(labels), 2)), discount=0.9, state_labels=labels, **options)


@pytest.mark.parametrize("sizes", SIZES)
def test_components_act_as_the_list_of_their_tuples(sizes):
    labels = Components(sizes)
    listed = list(itertools.product(*map(range, sizes.values())))
    assert list(labels) == listed == [labels[number] for number in range(len(labels))]
    assert labels[1:-1:2] == tuple(listed[1:-1:2])
    assert [labels.index(label) for label in listed] == list(range(len(listed)))
    assert labels[-1].a == sizes["a"] - 1
    for stranger in (tuple(sizes.values()), (-1,) * len(sizes), (0.5,) * len(sizes), (*listed[0], 0), "a", None):
        assert stranger not in labels
    copy, last = pickle.loads(pickle.dumps((labels, labels[-1])))
    assert (copy, hash(copy), repr(last)) == (labels, hash(labels), repr(labels[-1]))


@pytest.mark.parametrize("sizes", [{}, {"a": 0}, {"a": 1.5}, {"two words": 2}, {"_a": 2}, {"a": 2**40, "b": 2**40}])
def test_bad_components_are_refused(sizes):
    with pytest.raises((TypeError, ValueError), match=r"component|size"):
        Components(sizes)


@pytest.mark.parametrize("sizes", [{"b": 3, "a": 2}, {"a": 4, "b": 2}, {"b": 5, "a": 1}, {"x": 2, "b": 3}])
def test_components_are_matched_by_name(sizes):
    own, other = Components({"a": 2, "b": 3}), Components(sizes)
    known = [label._asdict() for label in own]
    expected = [known.index(label._asdict()) if label._asdict() in known else -1 for label in other]
    assert places("state", own, other).tolist() == expected


def test_components_match_ordinary_tuples_both_ways():
    labels = Components({"a": 2, "b": 2})
    tuples = ((1, 0), (5, 5), "(0, 1)")
    assert places("state", labels, tuples).tolist() == [2, -1, 1]
    assert places("state", tuples, labels).tolist() == [-1, 2, 0, -1]
    assert places("state", ((0, 0), (0, 1), (1, 0), (1, 1)), labels) is None


def test_ten_million_labels_are_never_listed(monkeypatch, tmp_path):
    def at_most_a_few(labels):
        yield from map(labels.__getitem__, range(3))
        raise AssertionError("the labels were listed")

    monkeypatch.setattr(Components, "__iter__", at_most_a_few)
    labels = Components({"a": 1000, "b": 10_000})
    assert checked_labels("state", labels, 10**7) is labels
    assert describe("state", labels, 20_003) == "state 20003 (a=2, b=3)"
    assert state_number("start", (2, 3), labels) == 20_003
    assert places("state", range(10**7), labels) is None
    assert places("state", labels, Components({"b": 2, "a": 2})).tolist() == [0, 10_000, 1, 10_001]
    assert (
        fingerprint(labels).digest
        == fingerprint(Components(labels.sizes)).digest
        != fingerprint(Components({"a": 10**7})).digest
    )

    log = Rollouts([0, 0], [(2, 3), (999, 0)], [0, 1], [1.0, 2.0], [(999, 0), (0, 1)], state_labels=labels)
    copies = [Rollouts.from_frame(log.to_frame()), Rollouts.concatenate([log])]
    for name in ("log.csv", "log.npz"):
        save(log, tmp_path / name)
        copies.append(load(tmp_path / name))
    copies.append(Rollouts.from_frame(pd.read_csv(tmp_path / "log.csv")))
    for copy in copies:
        assert (copy.state_labels, copy.state.tolist(), dict(copy.extras)) == (labels, [20_003, 9_990_000], {})

    save(Policy.from_actions(np.zeros(10**7, np.int8), 2, state_labels=labels), tmp_path / "policy.npz")
    assert load(tmp_path / "policy.npz").state_labels == labels


@pytest.mark.parametrize("sizes", SIZES)
def test_a_table_has_a_level_for_each_component_and_reads_back_in_any_order(sizes):
    mdp = model(sizes)
    best = solve(mdp)
    frame = best.to_frame()
    assert list(frame.index.names) == list(sizes)
    flipped = frame.reset_index().set_index(list(sizes)[::-1])
    for table in (frame, flipped, flipped.sort_index(), frame.sample(frac=1, random_state=0)):
        assert evaluate(mdp, table["action"]).policy.actions.tolist() == best.policy.actions.tolist()
        weights = np.exp(table["value"]) / np.exp(table["value"]).sum()
        np.testing.assert_allclose(
            mdp.replace(initial=weights).initial, np.exp(best.values) / np.exp(best.values).sum()
        )


@pytest.mark.parametrize("sizes", SIZES[:3])
@pytest.mark.parametrize("ending", ["npz", "csv"])
def test_files_keep_components(sizes, ending, tmp_path):
    mdp, path = model(sizes), tmp_path / f"file.{ending}"
    save(mdp, path)
    assert load(path).state_labels == mdp.state_labels
    np.testing.assert_allclose(solve(load(path)).values, solve(mdp).values)
    log = collect(mdp, Policy.uniform(mdp), steps=5, seed=0)
    save(log, path)
    assert (load(path).state_labels, load(path).state.tolist()) == (mdp.state_labels, log.state.tolist())


@pytest.mark.parametrize("name", ["components.npz", "components.csv"])
def test_files_of_format_2_open_with_their_components(name):
    mdp = load(Path(__file__).parents[1] / "formats" / "2" / name)
    assert mdp.state_labels == Components({"fresh": 2, "old": 3})
    assert mdp.rewards[:, 0].tolist() == [1, 2, 3, 4, 5, 6]


def test_a_table_whose_states_are_not_its_components_is_refused(tmp_path):
    path = tmp_path / "model.csv"
    save(model({"a": 3, "b": 3}), path)
    path.write_text(path.read_text().replace("a=3 b=3", "a=3 b=4"))
    with pytest.raises(ValueError, match="not the 12 combinations"):
        load(path)
    assert load(path, columns={"state_components": None}).n_states == 9


def test_a_saved_agent_knows_its_components(tmp_path):
    mdp, path = model({"a": 3, "b": 3}), tmp_path / "agent.npz"
    as_tuples = mdp.replace(state_labels=[tuple(label) for label in mdp.state_labels])
    for saved_on, loaded_on in ((mdp, mdp), (mdp, as_tuples), (as_tuples, mdp)):
        agent = QLearning(saved_on, seed=0).learn(100)
        agent.save(path)
        assert QLearning.load(path, loaded_on).policy.actions.tolist() == agent.policy.actions.tolist()
    QLearning(mdp).save(path)
    with pytest.raises(ValueError, match="same state_labels in the same order"):
        QLearning.load(path, model({"b": 3, "a": 3}))


def test_the_command_line_shows_components(tmp_path):
    mdp = model({"a": 2, "b": 3})
    save(mdp, tmp_path / "model.npz")
    command = ["solve", str(tmp_path / "model.npz")]
    assert (
        "state.a  state.b  value" in CliRunner().invoke(main, [*command, "--save", str(tmp_path / "best.csv")]).output
    )
    table = pd.read_csv(tmp_path / "best.csv").set_index(["state.a", "state.b"])
    document = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)
    assert document["components"] == {"a": 2, "b": 3}
    assert table.loc[(1, 0), "value"] == pytest.approx(solve(mdp).values[3]) == document["values"]["(1, 0)"]


def test_two_components_are_drawn_as_a_heat_map_and_more_as_slices():
    best = solve(model({"a": 3, "b": 4}))
    ax = tabular_rl.plot(best).axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")
    np.testing.assert_allclose(ax.images[0].get_array(), best.values.reshape(3, 4).T)

    best = solve(model({"a": 3, "b": 2, "c": 4}))
    small = {ax.get_title(): ax for ax in tabular_rl.plot(best).axes[0].child_axes}
    np.testing.assert_allclose(small["b=1"].images[0].get_array(), best.values.reshape(3, 2, 4)[:, 1].T)


def test_an_environment_shows_the_named_state():
    env = TabularMDPEnv(model({"a": 2, "b": 2, "c": 3}), render_mode="ansi", observation="components")
    observation, _ = env.reset(options={"state": (1, 0, 1)})
    assert observation.tolist() == [1.0, 0.0, 0.5]
    assert env.render() == ".@.\n...\nstate 7: a=1, b=0, c=1\n"
    with pytest.raises(ValueError, match="needs a model whose states have them"):
        TabularMDPEnv(env.mdp.replace(state_labels=None), observation="components")
