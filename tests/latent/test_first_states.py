"""The start distribution of each setting of the bits, against the one that made the log."""

import itertools

import numpy as np
import pytest

from tabular_rl import Rollouts
from tabular_rl.latent import Bits, LatentModel


def log_of(rng, first, bits, length):
    """After the first state, the walk stays in states 0 and 1. Bit `i` makes action `i` lead to state 1, at a cost."""
    action = rng.integers(bits.shape[1], size=(len(bits), length))
    later = rng.random(action.shape) < np.where(np.take_along_axis(bits, action, axis=1), 0.7, 0.3)
    path = np.column_stack([first, later])
    columns = path[:, :-1], action, -path[:, 1:], path[:, 1:]
    return Rollouts(np.arange(len(bits)).repeat(length), *(each.ravel() for each in columns))


@pytest.mark.parametrize(("n_firsts", "agreement"), [(100, 1.0), (300, 1.0), (100, 0.8), (100, 0.5)])
def test_many_first_states_with_few_episodes_each(n_firsts, agreement):
    rng = np.random.default_rng(0)
    bits = rng.random((1500, 1)) < 0.5
    is_odd = bits[:, 0] == (rng.random(1500) < agreement)
    model = LatentModel(Bits("a"), seed=0).fit(
        log_of(rng, 2 + 2 * rng.integers(n_firsts // 2, size=1500) + is_odd, bits, 12)
    )
    starts = [model.mdp(a=bit).initial for bit in (0, 1)]
    assert [starts[0][::2].sum(), starts[1][1::2].sum()] == pytest.approx([agreement] * 2, abs=0.08)
    if agreement == 0.5:
        np.testing.assert_allclose(*starts)


def test_two_bits_that_push_towards_the_same_first_state():
    rng = np.random.default_rng(0)
    bits = rng.random((3000, 2)) < 0.5
    model = LatentModel(Bits("a", 2), seed=0).fit(log_of(rng, bits.any(axis=1).astype(int), bits, 40))
    for setting in itertools.product((0, 1), repeat=2):
        assert model.mdp(a=setting).initial[1] == pytest.approx(max(setting), abs=0.08)
