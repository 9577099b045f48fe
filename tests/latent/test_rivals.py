"""Each family of bits earns its place given the others."""

import numpy as np
import pytest
from many_bits import accuracy, additive, matched

from tabular_rl.latent import Bits, LatentModel

KINDS = {"ice": "episode", "wear": "step"}


def planted_log(seed, real, rate=0.05, spread=1.0):
    shares, rates = (0.4,) * ("ice" in real), [(rate, rate)] * ("wear" in real)
    return additive(seed, shares, rates, size=(6, 2), episodes=600, spread=spread)


def assert_finds_only(real, planted, counts=(1, 1), seed=0):
    families = [Bits(name, count=count, per=per) for (name, per), count in zip(KINDS.items(), counts, strict=True)]
    model = LatentModel(families, seed=seed).fit(planted.rollouts)
    probabilities = model.predict_proba(planted.rollouts)
    for name, per in KINDS.items():
        assert (f"{name}: Found a hidden bit" in model.summary()) == (name in real)
        assert (model.findings.z_scores[name] > 3) == (name in real)
        if name in real:
            bits = planted.bits[per]
            best = accuracy(planted.posterior[per], bits)
            assert accuracy(matched(probabilities[name][:, :1], bits), bits) > best - 0.03
        else:
            np.testing.assert_allclose(probabilities[name], 0.5, atol=1e-6)


@pytest.mark.parametrize(
    ("real", "counts"),
    [
        (["ice"], (1, 1)),
        (["wear"], (1, 1)),
        (["ice", "wear"], (1, 1)),
        (["ice", "wear"], (1, 2)),
        (["ice"], ("auto", 1)),
        (["wear"], (1, "auto")),
    ],
    ids=str,
)
def test_only_the_real_kinds_are_found(real, counts):
    assert_finds_only(real, planted_log(3, real), counts)


def test_a_step_bit_that_an_episode_bit_hides_from_the_residuals():
    assert_finds_only(["wear"], planted_log(1, ["wear"], spread=0.7))


def test_chance_in_the_residuals_does_not_turn_an_episode_bit_into_a_step_bit():
    assert_finds_only(["ice"], planted_log(7, ["ice"], spread=0.7), seed=7)


def test_bits_with_which_do_not_share_in_a_bit_of_the_episode():
    planted = planted_log(0, ["ice"])
    families = [Bits("ice"), Bits("patch", count=2, which=lambda steps: steps.state % 2)]
    summary = LatentModel(families, seed=0).fit(planted.rollouts).summary()
    assert "ice: Found" in summary
    assert "patch: The data shows no hidden bit" in summary
