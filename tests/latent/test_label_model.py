import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tabular_rl.archive import read_arrays, write_archive
from tabular_rl.latent import LabelModel


def crowd(accuracies, items=3000, balance=0.5, abstain=0.0, seed=0):
    """`accuracies` has a number, or a pair by class, for each voter."""
    rng = np.random.default_rng(seed)
    truth, accuracies = (
        np.where(rng.random(items) < balance, 1, -1),
        np.array([np.broadcast_to(each, 2) for each in accuracies]),
    )
    is_right = rng.random((items, len(accuracies))) < accuracies.T[(truth > 0) * 1]
    return np.where(is_right, truth[:, None], -truth[:, None]) * (rng.random(is_right.shape) >= abstain), truth


def test_it_agrees_with_exact_em():
    accuracies = [(0.9, 0.6), (0.6, 0.9), 0.7, 0.8, 0.3, (0.75, 0.8)]
    votes, _ = crowd(accuracies, balance=0.3, abstain=0.2)
    said = np.stack([votes == -1, votes == 1], axis=2) * 1.0
    sides = np.eye(2)[(votes.sum(axis=1) > 0) * 1]
    for _ in range(500):
        counts = np.einsum("ivk,iy->vky", said, sides)
        sides = sides.mean(axis=0) * np.exp(
            np.einsum("ivk,vky->iy", said, np.log(counts / counts.sum(axis=1, keepdims=True)))
        )
        sides /= sides.sum(axis=1, keepdims=True)
    model = LabelModel(seed=0).fit(votes)
    assert np.abs(model.predict_proba(votes) - sides).mean() < 0.01
    np.testing.assert_allclose(model.accuracies, [np.broadcast_to(each, 2) for each in accuracies], atol=0.06)
    assert model.balance == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("voters", [1, 2, 5])
@pytest.mark.parametrize("balance", [0.0, 0.03, 0.5, 0.97, 1.0])
@pytest.mark.parametrize("items", [1, 8, 300])
def test_unanimous_voters_are_followed(voters, balance, items):
    votes, truth = crowd([1.0] * voters, items, balance)
    np.testing.assert_array_equal(LabelModel(seed=0).fit(votes).predict(votes), truth)


def test_perfect_disagreement_and_no_votes():
    votes = np.vstack([crowd([1.0, 0.0], 50)[0], [0, 0]])
    assert np.isfinite(LabelModel(seed=0).fit(votes).predict_proba(votes)).all()
    assert LabelModel(class_balance=0.2).fit(votes).predict_proba(votes)[-1] == pytest.approx([0.8, 0.2])
    assert LabelModel().fit(0 * votes).predict_proba(votes[-1:])[0] == pytest.approx([0.5, 0.5])


def test_the_order_of_voters_does_not_matter():
    votes, _ = crowd([0.9, 0.6, 0.7, 0.8], abstain=0.3)
    fits = [LabelModel(seed=0).fit(table).predict_proba(table) for table in (votes, votes[:, [2, 0, 3, 1]])]
    np.testing.assert_allclose(*fits, atol=1e-6)


@pytest.mark.parametrize("noise", [0.0, 0.03])
def test_copies_do_not_outvote_better_voters(noise):
    votes, truth = crowd([0.8, 0.8, 0.8, 0.6])
    copies = votes[:, [3] * 5] * np.where(np.random.default_rng(1).random((3000, 5)) < noise, -1, 1)
    votes = np.hstack([votes[:, :3], copies])
    model = LabelModel(seed=0).fit(votes)
    assert model.copies == [[3, 4, 5, 6, 7]]
    assert np.mean(model.predict(votes) == truth) > 0.88


def test_named_dependencies():
    votes, truth = crowd([0.8, 0.8, 0.8, 0.6])
    votes = np.hstack([votes, votes[:, [3] * 4] * np.where(np.random.default_rng(1).random((3000, 4)) < 0.12, -1, 1)])
    model = LabelModel(seed=0, dependencies=[(3, n) for n in range(4, 8)]).fit(votes)
    assert model.copies == []  # Named voters are never joined, so it is the dependencies that hold them back.
    assert np.mean(model.predict(votes) == truth) > 0.87


def test_rules_that_vote_one_way():
    rng = np.random.default_rng(0)
    truth, says = np.where(rng.random(4000) < 0.15, 1, -1), np.tile([1, -1], 10)
    votes = says * (rng.random((4000, 20)) < np.where(truth[:, None] == says, 0.15, 0.002))
    for balance in (None, 0.15):
        voted = votes.any(axis=1)
        assert np.mean((LabelModel(seed=0, class_balance=balance).fit(votes).predict(votes) == truth)[voted]) > 0.975


def test_known_labels_turn_round_a_crowd_that_is_mostly_wrong():
    votes, truth = crowd([0.2, 0.25, 0.3, 0.2])
    labels = np.where(np.arange(3000) < 30, truth, 0)
    assert np.mean(LabelModel(seed=0).fit(votes, labels).predict(votes) == truth) > 0.8


@pytest.mark.parametrize(
    ("votes", "message"), [([[1, 2]], "item 0, voter 1"), ([1, -1], "shape"), (np.empty((0, 2)), "no items")]
)
def test_bad_votes(votes, message):
    with pytest.raises(ValueError, match=message):
        LabelModel().fit(votes)


@pytest.mark.parametrize("accuracies", [[0.96, 0.96, 0.96, 0.7, 0.7], [0.96, 0.96, 0.96, 0.6], [0.98] * 5 + [0.6] * 10])
@pytest.mark.parametrize("items", [300, 10_000])
def test_good_independent_voters_do_not_lose_by_agreeing(accuracies, items):
    votes, truth = crowd(accuracies, items)
    assert np.mean(LabelModel(seed=0).fit(votes).predict(votes) == truth) > 0.985


def test_one_stray_vote_leaves_the_balance_alone():
    votes, truth = crowd([0.75] * 5, 20_000, 0.05)
    stray = np.append(truth[0], np.zeros(19_999))
    assert LabelModel(seed=0).fit(np.column_stack([votes, stray])).balance == pytest.approx(0.05, abs=0.015)


def rules(truth, signs, own, other, seed=1):
    """One-way rules, which fire at the rate `own` on the class of their sign."""
    rates = np.where(truth[:, None] == signs, own, other)
    return signs * (np.random.default_rng(seed).random(rates.shape) < rates)


def lopsided_rules(items):
    truth = crowd([1.0], items)[1]
    return rules(truth, np.repeat([1, -1], 6), np.repeat([0.08, 0.4], 6), np.repeat([0.01, 0.05], 6)), truth


def sparse_crowd(items, voters, balance, seed=0):
    """A long table with five votes an item, right with 0.85."""
    answers, truth = crowd([0.85] * 5, items, balance, seed=seed)
    voter = np.random.default_rng(seed + 1).integers(voters, size=answers.size)
    return pd.DataFrame({"item": np.arange(items).repeat(5), "voter": voter, "vote": answers.ravel()}), truth


def accuracy(votes, truth, **options):
    return np.mean(LabelModel(seed=0, **options).fit(votes).predict(votes) == truth)


def majority_accuracy(votes, truth):
    return np.mean(1 + np.sign(votes.sum(axis=1)) * truth) / 2


def as_snorkel(votes):
    return np.where(votes == 0, -1, votes > 0)


@pytest.mark.parametrize("items", [1000, 10_000, 100_000])
def test_rules_that_cover_one_class_far_better(items):
    votes, truth = lopsided_rules(items)
    model = LabelModel(seed=0).fit(votes)
    assert model.rules == list(range(12))
    assert model.balance == pytest.approx(0.5, abs=4 / items**0.5)
    assert np.mean(model.predict(votes) == truth) > majority_accuracy(votes, truth) + 0.05


def test_the_history_has_the_likelihood_of_the_votes_and_the_silences():
    votes, truth = lopsided_rules(20_000)
    rates = np.array([np.mean(votes[truth == side] != 0, axis=0) for side in (-1, 1)])
    by_class = np.where(votes[:, None] != 0, rates, 1 - rates).prod(axis=2)
    last = LabelModel(seed=0).fit(votes).history[-1]
    assert last["log_likelihood"] == pytest.approx(np.log(by_class.mean(axis=1)).mean(), abs=0.005)


@pytest.mark.parametrize("rate", [0.3, 1.0])
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_voter_that_ignores_the_items_is_ignored(rate, sign):
    votes, truth = crowd([0.7] * 3, 10_000)
    assert accuracy(np.hstack([votes, rules(truth, np.array([sign]), rate, rate)]), truth) > 0.77


def test_a_constant_voter_settles_only_near_ties_among_rules():
    votes, _ = lopsided_rules(300)
    tables = votes, np.column_stack([votes, np.ones(300)])
    without, beside = (LabelModel().fit(table).predict_proba(table)[:, 1] for table in tables)
    is_clear = np.abs(without - 0.5) > 0.17
    np.testing.assert_allclose(beside[is_clear], without[is_clear], atol=1e-3)
    np.testing.assert_array_equal(beside[~votes.any(axis=1)], 0.501)


def test_a_busy_rule_that_fires_at_random_does_not_become_the_label():
    truth = crowd([1.0], 2000, 0.7)[1]
    votes = rules(truth, np.repeat([1, -1], 4), 0.06, 0.004)
    votes = np.column_stack([votes, rules(truth, np.array([-1]), 0.7, 0.7, seed=2), np.ones(2000)])
    model = LabelModel(seed=0).fit(votes)
    assert model.rules == list(range(8))
    assert np.mean(model.predict(votes) == truth) > majority_accuracy(votes, truth) - 0.02


def test_copies_of_a_rule_that_seldom_fires_are_found():
    votes, _ = lopsided_rules(200)
    assert LabelModel().fit(np.hstack([votes, votes[:, [0, 0]]])).copies == [[0, 12, 13]]


@pytest.mark.parametrize("seed", range(10))
def test_copies_of_a_poor_voter_do_not_capture_a_small_table(seed):
    votes, _ = crowd([0.7] * 4 + [0.55], 200, seed=seed)
    copies = votes[:, [4, 4]] * np.where(np.random.default_rng(seed + 10).random((200, 2)) < 0.03, -1, 1)
    assert LabelModel().fit(np.hstack([votes, copies])).copies == [[4, 5, 6]]


def test_a_few_votes_do_not_decide_the_items_without_any():
    for seed in range(20):
        truth = crowd([1.0], 200, 0.1, seed=seed)[1]
        votes = rules(truth, np.repeat([1, -1], 6), np.repeat([0.2, 0.1], 6), 0.01, seed=seed + 20)
        assert LabelModel(coding="signed").fit(votes).predict_proba(0 * votes[:1])[0, 1] == 0.5


def test_copies_do_not_make_a_signed_table_look_binary():
    for seed in range(10):
        votes, _ = crowd([0.8] * 4, 2000, abstain=0.6, seed=seed)
        assert LabelModel().fit(np.hstack([votes, votes[:, [0] * 5]])).copies == [[0, 4, 5, 6, 7, 8]]


def test_small_tables_keep_the_ties_that_they_cannot_break():
    # Equal voters and equal classes: any lean on a tie is the sample's noise.
    leans = []
    for seed in range(10):
        votes, _ = crowd([0.75] * 4, 200, seed=seed)
        ones = LabelModel().fit(votes).predict_proba(votes)[:, 1]
        leans.extend(ones[votes.sum(axis=1) == 0] != 0.5)
    assert np.mean(leans) < 0.25


def test_small_tables_break_ties_between_unequal_voters(tmp_path):
    votes, truth = crowd([0.95, 0.9, 0.6, 0.6, 0.6, 0.6], 200)
    model = LabelModel().fit(votes)
    assert np.mean((model.predict(votes) == truth)[votes.sum(axis=1) == 0]) > 0.75
    model.save(tmp_path / "labels.npz")
    np.testing.assert_array_equal(
        LabelModel.load(tmp_path / "labels.npz").predict_proba(votes), model.predict_proba(votes)
    )


def test_rules_that_exclude_each_other_leave_the_silent_items_a_tie():
    truth = crowd([1.0], 5000)[1]
    topic = np.random.default_rng(1).integers(np.where(truth > 0, 20, 5))
    votes = np.hstack([sign * ((truth == sign)[:, None] & (topic[:, None] == np.arange(4))) for sign in (-1, 1)])
    model = LabelModel(seed=0).fit(votes)
    np.testing.assert_array_equal(model.predict_proba(0 * votes[:1]), [[0.5, 0.5]])
    assert np.mean(model.predict(votes) == truth) > majority_accuracy(votes, truth) - 0.02
    assert accuracy(votes, truth, class_balance=0.5) > 0.85


def test_rules_that_fire_together_are_not_taken_for_a_class():
    truth = crowd([1.0], 10_000, 0.15)[1]
    is_long = np.random.default_rng(2).random((10_000, 1)) < 0.3
    votes = rules(truth, np.repeat([1, -1], 8), np.where(is_long, 0.12, 0.03), 0.002)
    assert accuracy(votes, truth) > 0.88


def test_a_sparse_crowd_shares_strength():
    table, truth = sparse_crowd(10_000, 2000, 0.02)
    model = LabelModel(seed=0).fit(table)
    assert model.balance == pytest.approx(0.02, abs=0.006)
    assert np.mean(model.predict(table) == truth) > 0.985


def test_loose_copies_do_not_capture_the_label():
    votes, truth = crowd([0.75] * 5 + [0.55], 5000)
    copies = votes[:, [5] * 4] * np.where(np.random.default_rng(1).random((5000, 4)) < 0.1, -1, 1)
    assert accuracy(np.hstack([votes, copies]), truth) > 0.88


@pytest.mark.parametrize("table", [crowd([0.9, 0.6, 0.7, 0.8], abstain=0.3), lopsided_rules(2000)])
def test_gibbs_agrees_with_exact(table):
    exact, gibbs = (LabelModel(seed=0).fit(table[0], method=method) for method in ("exact", "gibbs"))
    assert np.isnan(gibbs.history[-1]["log_likelihood"])
    np.testing.assert_allclose(gibbs.predict_proba(table[0]), exact.predict_proba(table[0]), atol=1e-3)


def test_settings_reach_the_fit(tmp_path):
    votes, _ = lopsided_rules(2000)
    with pytest.warns(RuntimeWarning, match="max_epochs"):
        model = LabelModel(max_epochs=2, tensorboard_log=tmp_path).fit(votes)
    assert (len(model.history), model.converged, len(list(tmp_path.iterdir()))) == (2, False, 1)
    with pytest.raises(ValueError, match="max_epochs"):
        LabelModel(max_epoch=2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "table", [crowd([0.8] * 5, abstain=0.3), crowd([0.8] * 40, balance=0.2, abstain=0.9), lopsided_rules(3000)]
)
def test_snorkels_coding_is_refused_unless_it_is_named(table, form):
    votes, _ = table
    with pytest.raises(ValueError, match="coding='binary'"):
        LabelModel().fit(form(as_snorkel(votes)))
    named = LabelModel(coding="binary").fit(as_snorkel(votes), {0: 0}).predict(as_snorkel(votes))
    np.testing.assert_array_equal(named, LabelModel().fit(votes, {0: -1}).predict(votes) > 0)


@pytest.mark.parametrize("accuracies", [[0.8], [0.7] * 2, [0.7] * 5, [0.9, 0.8, 0.7, 0.6]])
@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_zeros_and_ones_are_right_or_refused(accuracies, missing):
    signed, _ = crowd(accuracies, abstain=missing)
    votes = np.where(signed == 0, np.nan, signed > 0)
    right = LabelModel(coding="binary").fit(votes).predict(votes)
    try:
        assert np.mean((LabelModel().fit(votes).predict(votes) > 0) == right) >= 0.98
    except ValueError as error:
        assert "coding='binary'" in str(error)  # noqa: PT017


@pytest.mark.parametrize("balance", [0.03, 0.5, 0.95])
@pytest.mark.parametrize("seed", range(3))
def test_small_tables_in_snorkels_coding_are_refused(balance, seed):
    votes, truth = crowd([0.75] * 5, 200, balance, abstain=0.3 * seed + 0.02, seed=seed)
    for table in (votes, rules(truth, np.repeat([1, -1], 4), 0.2, 0.02, seed=seed + 10)):
        with pytest.raises(ValueError, match="coding='binary'"):
            LabelModel().fit(as_snorkel(table))


@pytest.mark.parametrize("sign", [-1, 1])
def test_snorkels_rules_for_one_class_are_refused(sign):
    votes = rules(crowd([1.0], 1000)[1], np.full(5, sign), 0.3, 0.03)
    with pytest.raises(ValueError, match="coding='binary'"):
        LabelModel().fit(as_snorkel(votes))


@pytest.mark.parametrize("abstain", [0.0, 0.001, 0.05, 0.3, 0.9])
@pytest.mark.parametrize("balance", [0.2, 0.5, 0.8])
def test_an_ordinary_signed_crowd_needs_no_coding(abstain, balance):
    votes, truth = crowd([0.8] * 6, 2000, balance, abstain)
    assert accuracy(votes, truth) > majority_accuracy(votes, truth) - 0.01


def test_empty_cells_show_that_minus_one_is_a_class():
    votes, _ = crowd([0.7] * 3, 50, 0.1, abstain=0.3)
    with pytest.raises(ValueError, match="cannot tell"):
        LabelModel().fit(votes)
    expected = LabelModel(coding="signed").fit(votes).predict(votes)
    for table in (np.where(votes == 0, np.nan, votes), sparse.csr_array(votes)):
        np.testing.assert_array_equal(LabelModel().fit(table).predict(table), expected)


def test_zeros_that_a_sparse_matrix_happens_to_store_abstain():
    table, _ = sparse_crowd(500, 50, 0.5)
    votes = sparse.csr_array((table["vote"], (table["item"], table["voter"]))).sign()
    assert (votes.data == 0).any()
    np.testing.assert_array_equal(*(LabelModel(coding=name).fit(votes).predict(votes) for name in (None, "signed")))


def test_items_that_nobody_was_asked_about_do_not_look_like_another_coding():
    votes, _ = crowd([0.6] * 5)
    votes[::2] = 0
    model = LabelModel().fit(votes)
    assert model.predict_proba(votes[:1])[0, 1] == pytest.approx(model.balance)


def test_every_form_of_table_gives_the_same_fit():
    votes, _ = crowd([0.9, 0.6, 0.7, 0.8], 300, abstain=0.3)
    wide = pd.DataFrame(votes, columns=list("dcba")).rename_axis("item")
    long = wide.melt(var_name="voter", value_name="vote", ignore_index=False).reset_index()
    expected = LabelModel().fit(votes).predict_proba(votes)
    for table in (wide, wide.replace(0, np.nan), long.sample(frac=1, random_state=0), sparse.csc_matrix(votes)):
        np.testing.assert_allclose(LabelModel().fit(table).predict_proba(table), expected, atol=1e-6)


def test_a_long_table_names_its_items_and_is_never_made_dense():
    table, _ = sparse_crowd(20_000, 20_000, 0.5)
    table["item"] = [f"item {number:05}" for number in table["item"]]
    tracemalloc.start()
    model = LabelModel().fit(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000**2 / 5
    assert model.predict_proba(table, {"item 00007": -1, "item 00008": 1})[7:9, 1].tolist() == [0, 1]


def named_votes():
    votes, truth = crowd([0.9, 0.6, 0.7, 0.8], 500, abstain=0.3)
    columns = [votes, votes[:, :1], rules(truth, np.array([1]), 0.4, 0.05)]
    return pd.DataFrame(np.hstack(columns), columns=["ann", "bo", "cy", "di", "twin", "rule"])


def test_a_saved_model_applies_to_new_votes_by_name(tmp_path):
    votes = named_votes()
    model = LabelModel(dependencies=[("bo", "cy")]).fit(votes)
    model.save(tmp_path / "labels.npz")
    loaded = LabelModel.load(tmp_path / "labels.npz")
    assert (loaded.voters, loaded.copies, loaded.rules) == (list(votes), [[0, 4]], [5])
    assert loaded.history == model.history
    np.testing.assert_allclose(loaded.predict_proba(votes.iloc[:, ::-1]), model.predict_proba(votes))
    np.testing.assert_allclose(loaded.predict_proba(votes.drop(columns="di")), model.predict_proba(votes.assign(di=0)))
    assert (loaded.predict_proba(votes.assign(new=1))[:, 1] > model.predict_proba(votes)[:, 1]).all()
    with pytest.raises(ValueError, match="no column for the rule 'rule'"):
        loaded.predict(votes.drop(columns="rule"))
    with pytest.raises(ValueError, match="none of these voters"):
        loaded.predict(votes.add_prefix("x"))


def test_the_first_format_opens():
    model = LabelModel.load(Path(__file__).parents[1] / "formats" / "2" / "label_model.npz")
    assert (model.copies, model.rules) == ([[0, 4]], [5])
    assert np.mean(model.predict(named_votes()) == crowd([1.0], 500)[1]) > 0.85


def test_a_damaged_file_is_refused(tmp_path):
    path = tmp_path / "labels.npz"
    LabelModel().fit(named_votes()).save(path)
    header, arrays = read_arrays(path)
    write_archive(path, "label_model", 1, header, arrays | {"bloc": arrays["bloc"] + 1})
    with pytest.raises(ValueError, match="damaged"):
        LabelModel.load(path)


def test_labels_are_matched_to_a_wide_table_by_its_index():
    rng = np.random.default_rng(0)
    truth = pd.Series(rng.choice([-1, 1], 300), index=[f"item {number}" for number in range(300)])
    votes = pd.DataFrame(np.where(rng.random((300, 5)) < 0.8, 1, -1), index=truth.index).mul(truth, axis=0)
    shuffled = truth.sample(frac=0.5, random_state=0)
    assert np.mean(LabelModel(seed=0).fit(votes, shuffled).predict(votes) == truth) > 0.9


def teams(shares, accuracies, items=2000, seed=0):
    """A team with these accuracies for each batch, whose shares of positives are `shares`."""
    parts = [crowd(accuracies, items // len(shares), share, seed=10 * seed + n) for n, share in enumerate(shares)]
    return sparse.block_diag([votes for votes, _ in parts]).toarray(), np.concatenate([truth for _, truth in parts])


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.2, 0.8), (0.1, 0.6), (0.2, 0.9, 0.99, 0.99), (0, 0, 1, 1)])
@pytest.mark.parametrize("accuracies", [[0.8] * 3, [0.8] * 5, [0.97, 0.8, 0.7]])
@pytest.mark.parametrize("is_given", [False, True])
def test_a_batch_that_is_rich_in_one_class_is_no_bias_of_its_team(shares, accuracies, is_given):
    votes, truth = teams(shares, accuracies)
    model = LabelModel(class_balance=np.mean(shares) if is_given else None).fit(votes)
    assert (model.copies, model.rules) == ([], [])
    assert np.mean(model.predict(votes) == truth) > majority_accuracy(votes, truth) - 0.02


def test_each_batch_gets_its_own_balance_and_keeps_it_in_a_file(tmp_path):
    votes, _ = teams((0.1, 0.9), [0.8] * 3, 10_000)
    LabelModel().fit(votes).save(tmp_path / "labels.npz")
    odds = np.repeat([1 / 9, 9], 5000) * 4.0 ** votes.sum(axis=1)  # By Bayes' rule.
    ones = LabelModel.load(tmp_path / "labels.npz").predict_proba(votes)[:, 1]
    assert np.abs(ones - odds / (1 + odds)).mean() < 0.03


def test_copies_are_found_within_a_team():
    votes, _ = teams((0.5, 0.5), [0.8, 0.8, 0.8, 0.65], 4000)
    copies = votes[:, [3, 3]] * np.where(np.random.default_rng(5).random((4000, 2)) < 0.08, -1, 1)
    assert LabelModel().fit(np.hstack([votes, copies])).copies == [[3, 8, 9]]


@pytest.mark.parametrize("balance", [0.02, 0.1, 0.8])
@pytest.mark.parametrize("items", [500, 5000])
def test_items_that_everybody_guesses_are_not_taken_for_a_class(balance, items):
    votes, truth = crowd([0.95] * 7, items, balance, abstain=0.3)
    votes[::3] *= np.random.default_rng(1).choice([-1, 1], votes[::3].shape)
    assert accuracy(votes, truth, coding="signed") > majority_accuracy(votes, truth) - 0.02


@pytest.mark.parametrize("plan", ["break ties", "verify"])
@pytest.mark.parametrize("pool", [3, 5])
@pytest.mark.parametrize("balance", [0.05, 0.3, 0.8])
def test_voters_who_are_called_in_by_earlier_votes(plan, pool, balance):
    votes, truth = crowd([0.85, 0.9, 0.9], 2000, balance)
    if plan == "verify":
        votes[votes[:, 0] < 0, 1:] = 0
    else:
        votes[votes[:, 0] == votes[:, 1], 2] = 0
    if pool > 3:
        votes = np.random.default_rng(1).permuted(np.pad(votes, [(0, 0), (0, pool - 3)]), axis=1)
    least = majority_accuracy(votes, truth) - 0.02
    assert accuracy(votes, truth, coding="signed") > least
    for table, wrong_advice in (
        (votes, "make more sense"),
        (sparse.csr_array(votes), "make more sense"),
        (as_snorkel(votes), None),
    ):
        try:
            assert np.mean(LabelModel().fit(table).predict(table) == truth) > least
        except ValueError as error:
            assert "coding='binary'" in str(error)  # noqa: PT017
            assert wrong_advice is None or wrong_advice not in str(error)  # noqa: PT017


def test_a_tie_breaker_shows_that_a_table_is_signed():
    votes, truth = crowd([0.8, 0.8, 0.9], 500, 0.1)
    votes[votes[:, 0] == votes[:, 1], 2] = 0
    assert accuracy(votes, truth) > majority_accuracy(votes, truth) - 0.02
