"""Pulling many bits apart, when all of them act on every step."""

import numpy as np
import pytest
from many_bits import accuracy, matched, planted_causes
from scipy.optimize import linear_sum_assignment

from tabular_rl.latent import Bits, LatentModel
from tabular_rl.latent.fitting.unmixing import independent_components


@pytest.mark.parametrize(("seed", "count", "share"), [(0, 2, 0.5), (1, 8, 0.1), (2, 32, 0.5), (3, 32, 0.25)])
def test_noisy_bits_are_unmixed(seed, count, share):
    rng = np.random.default_rng(seed)
    bits = rng.random((1000, count)) < share
    noisy = bits / np.sqrt(share * (1 - share)) + 0.6 * rng.normal(size=bits.shape)
    components = independent_components(noisy @ rng.normal(size=(count, count)), rng)
    correlations = np.abs(np.corrcoef(components.T, bits.T)[:count, count:])
    best_possible = 1 / np.hypot(1, 0.6)
    assert correlations[linear_sum_assignment(correlations, maximize=True)].min() > best_possible - 0.08


def test_sixteen_bits_are_recovered_from_few_episodes_in_few_epochs():
    rollouts, bits = planted_causes(2, 16, episodes=300, length=60)
    model = LatentModel([Bits("cause", 16)], seed=2).fit(rollouts, method="gibbs")
    assert accuracy(matched(model.predict_proba(rollouts, method="gibbs")["cause"], bits), bits) > 0.94
    assert not model.findings.structure_remains
    assert len(model.history) <= 8
