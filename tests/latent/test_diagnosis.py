"""What is not a hidden bit is not called one."""

import numpy as np
import pytest
from many_bits import accuracy, additive, matched
from scipy.special import expit

from tabular_rl import Rollouts
from tabular_rl.latent import Bits, HiddenContext, HiddenRegime, LatentModel

PRESETS = pytest.mark.parametrize("preset", [HiddenContext, HiddenRegime])


def plain_log(seed, **options):
    return additive(seed, (), **{"size": (6, 2), "episodes": 1000, "length": 25} | options).rollouts


def with_rows(rollouts, rows, **changes):
    columns = {name: getattr(rollouts, name)[rows] for name in ("episode", "state", "action", "reward", "next_state")}
    return Rollouts(**columns | changes)


def with_mean_rewards(rollouts, means):
    return with_rows(rollouts, slice(None), reward=np.random.default_rng(0).normal(means[rollouts.episode]))


@PRESETS
def test_chance_is_rarely_a_bit(preset):
    fits = [preset(seed=seed).fit(plain_log(seed, episodes=30 + 10 * seed, length=5 + seed)) for seed in range(25)]
    assert not any(fit.found or fit.model.findings.drifts or fit.model.findings.structure_remains for fit in fits)
    assert not any("duplicate" in fit.summary() for fit in fits)


@PRESETS
@pytest.mark.parametrize(
    "course", [np.linspace(0, 2, 1000), np.linspace(0, 0.8, 1000), np.sin(np.linspace(0, 7, 1000))]
)
def test_a_drift_is_called_a_drift(preset, course):
    fitted = preset(seed=0).fit(with_mean_rewards(plain_log(0), course))
    assert not fitted.found
    assert "drifts" in fitted.summary()
    assert "Found" not in fitted.summary()


@pytest.mark.parametrize("gap", [0.4, 2.0])
def test_two_logs_that_were_joined_still_have_their_bit(gap):
    bits = np.arange(1000) >= 370
    rollouts = with_mean_rewards(plain_log(0), -gap * bits)
    fitted = HiddenContext(seed=0).fit(rollouts)
    assert accuracy(fitted.predict_proba(rollouts)[:, 1], bits) > 0.78
    assert "Neighbouring episodes" in fitted.summary()


@PRESETS
@pytest.mark.parametrize("order", ["rollout", "by return", "roughly by return"])
def test_a_bit_is_kept_whatever_the_order_of_the_episodes(preset, order):
    rng = np.random.default_rng(1)
    bits = rng.random(1000) < np.linspace(0, 1, 1000)
    rollouts = with_mean_rewards(plain_log(0), -0.7 * bits)
    returns = np.bincount(rollouts.episode, rollouts.reward)
    keys = {"rollout": np.arange(1000), "by return": returns, "roughly by return": rng.normal(returns, 5)}
    episodes = np.argsort(keys[order])
    rollouts = rollouts.select(episodes)
    fitted = preset(seed=0).fit(rollouts)
    truth = bits[episodes] if preset is HiddenContext else bits[episodes][rollouts.episode]
    assert accuracy(fitted.predict_proba(rollouts)[:, 1], truth) > 0.92  # The best is about 0.96.
    assert "more than two levels" not in fitted.summary()


def test_a_drift_in_some_states_is_not_a_bit_of_the_episodes_that_visit_them():
    rollouts = plain_log(0, episodes=600)
    means = np.linspace(0, 4, 600)[rollouts.episode] * (rollouts.state < 2)
    fitted = HiddenContext(seed=0).fit(with_rows(rollouts, slice(None), reward=np.random.default_rng(0).normal(means)))
    assert not fitted.found
    assert "drifts" in fitted.summary()


def test_a_drift_beside_a_bit():
    planted = additive(0, (0.5,), size=(6, 2), spread=2, episodes=1000)
    rollouts = with_mean_rewards(planted.rollouts, np.linspace(0, 0.5, 1000))
    fitted, bits = HiddenContext(seed=0).fit(rollouts), planted.bits["episode"]
    assert accuracy(matched(fitted.predict_proba(rollouts)[:, 1:], bits), bits) > 0.95
    assert "drifts" in fitted.summary()


def slippery_ring(seed, *, bit=0.0, drift=0.0, regime=0.0):
    """300 episodes of 40 steps. The arguments are log-odds of slipping. Also returns the episode bits."""
    rng, (episodes, length) = np.random.default_rng(seed), (300, 40)
    bits = rng.random(episodes) < 0.3
    regimes = (rng.integers(2, size=(episodes, 1)) + np.cumsum(rng.random((episodes, length)) < 0.1, axis=1)) % 2
    log_odds = (bit * bits + drift * np.linspace(-1, 1, episodes) - 2)[:, None] + regime * regimes
    action = rng.integers(2, size=(episodes, length))
    move = (2 * action - 1) * np.where(rng.random(action.shape) < expit(log_odds), -1, 1)
    after = rng.integers(5, size=(episodes, 1)) + move.cumsum(axis=1)
    columns = {"state": (after - move) % 5, "action": action, "reward": 0.0 * action, "next_state": after % 5}
    return Rollouts(episode=np.arange(episodes).repeat(length), **{k: v.ravel() for k, v in columns.items()}), bits


BOTH_KINDS = [Bits("e"), Bits("w", per="step")]
FAMILIES = pytest.mark.parametrize("families", [[Bits("e")], BOTH_KINDS, [Bits("e", count="auto")]])


@FAMILIES
@pytest.mark.parametrize("seed", range(2))
def test_a_drift_in_what_a_bit_changes_is_not_a_second_bit(families, seed):
    rollouts, bits = slippery_ring(seed, bit=2, drift=1)
    model = LatentModel(families, seed=0).fit(rollouts)
    assert model.effects().bit.unique().tolist() == ["e"]
    assert model.counts["e"] == 1
    assert accuracy(matched(model.predict_proba(rollouts)["e"], bits[:, None]), bits[:, None]) > 0.85
    assert model.findings.drift > 4.5
    assert "drifts" in model.summary()


@FAMILIES
@pytest.mark.parametrize("drift", [1, 3])
def test_a_drift_alone_is_no_bit_of_any_family(families, drift):
    model = LatentModel(families, seed=0).fit(slippery_ring(0, drift=drift)[0])
    assert not model.found
    assert "The log drifts" in model.summary()


def test_a_step_bit_is_kept_beside_a_drift_in_what_it_changes():
    model = LatentModel(BOTH_KINDS, seed=0).fit(slippery_ring(0, drift=1, regime=3)[0])
    assert model.effects().bit.unique().tolist() == ["w"]
    assert model.findings.drifts


def test_steady_bits_do_not_drift():
    logs = [slippery_ring(seed, bit=2, regime=3 * (seed % 2))[0] for seed in range(4)]
    assert not any(LatentModel(BOTH_KINDS, seed=0).fit(log).findings.drifts for log in logs)


def test_three_classes_leave_structure():
    parts = [plain_log(seed, episodes=400) for seed in range(3)]
    mixed = Rollouts.concatenate(parts).select(np.random.default_rng(0).permutation(1200))
    fitted = HiddenContext(seed=0).fit(with_rows(mixed, slice(None), reward=np.zeros(len(mixed))))
    assert fitted.found
    assert "More structure remains" in fitted.summary()


@pytest.mark.parametrize(
    ("preset", "where"), [(HiddenContext, "beside"), (HiddenRegime, "beside"), (HiddenContext, "end")]
)
@pytest.mark.parametrize("size", [(3, 2), (12, 3)])
def test_duplicated_rows(preset, where, size):
    rollouts = plain_log(1, size=size, episodes=4000)
    copied = np.flatnonzero(np.random.default_rng(0).random(len(rollouts)) < 0.05)
    rows = np.append(np.arange(len(rollouts)), copied)
    rows = np.sort(rows) if where == "beside" else rows[np.argsort(rollouts.episode[rows], kind="stable")]
    fitted = preset(seed=0).fit(with_rows(rollouts, rows))
    assert not fitted.found
    assert "duplicates" in fitted.summary()


def test_duplicated_episodes():
    rollouts = plain_log(2, size=(20, 4), episodes=300)
    fitted = HiddenContext(seed=0).fit(rollouts.select(np.append(np.arange(300), np.arange(0, 300, 2))))
    assert not fitted.found
    assert "33.3% of the rows are in episodes that are duplicates" in fitted.summary()


@pytest.mark.parametrize("size", [(2, 1), (10, 3)])
def test_missing_rows_are_not_duplicates(size):
    rollouts = plain_log(3, size=size)
    fitted = HiddenContext(seed=0).fit(with_rows(rollouts, np.random.default_rng(0).random(len(rollouts)) > 0.1))
    assert not fitted.found
    assert "duplicates" not in fitted.summary()


def test_one_episode_that_was_logged_many_times():
    rollouts = plain_log(4, size=(12, 3), episodes=400)
    fitted = HiddenContext(seed=0).fit(rollouts.select(np.append(np.arange(400), np.full(40, 7))))
    assert not fitted.found
    assert "duplicates" in fitted.summary()


def test_a_log_of_doubled_rows_is_refused():
    rollouts = plain_log(5)
    with pytest.raises(ValueError, match="duplicates"):
        HiddenContext(seed=0).fit(with_rows(rollouts, np.arange(len(rollouts)).repeat(2)))
