"""Independent component analysis for sources that are bits seen through noise.

It is symmetric FastICA (Hyvärinen 1999), whose nonlinearity is a bit's posterior probability. Skewness and kurtosis
would do for a few bits. With dozens they follow the outliers, since they grow as powers where a probability levels off.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from tabular_rl.arrays import Floats

# The share of a component's variance that is taken to be its bit's. Clearer bits are found anyway, and much fainter
# ones are not found among many whatever is assumed.
_SIGNAL = 0.6
# The rotation wanders until a few bits stand out, and then the rest soon follow. With more bits it wanders for longer.
_STEPS_PER_SOURCE = 10
# It may also settle with some bits still mixed. Those are shuffled and tried again, until that fails this many times.
_MOST_FAILURES = 3
# In nats for each row. A smaller gain is the same rotation again.
_LEAST_GAIN = 1e-3
# It has settled when no axis turns by more than this in a step, as 1 - cosine. That is about a quarter of a degree.
_SETTLED = 1e-5
# Enough to find a rotation, which has few unknowns.
_MOST_ROWS = 20_000
# Keeps a component from settling on a handful of outliers as its rarer value.
_LEAST_SHARE = 0.03
_TINY = 1e-9


class _Unmixing(NamedTuple):
    """A (k, k) rotation, with a column for each component, and each one's (k,) log-likelihood as a noisy bit."""

    rotation: Floats
    log_likelihoods: Floats


class _NoisyBits:
    """For each share of 1s, a mixture of two normals that has mean 0 and variance 1. Their means are `gap` apart."""

    def __init__(self, shares: Floats) -> None:
        self._shares = shares
        self.gap = np.sqrt(_SIGNAL / (shares * (1 - shares)))
        self.slope = self.gap / (1 - _SIGNAL)

    def log_odds(self, components: Floats) -> Floats:
        midpoint = self.gap * (0.5 - self._shares)
        return np.asarray(self.slope * (components - midpoint) + logit(self._shares))

    def log_likelihoods(self, components: Floats) -> Floats:
        """(k,) means over the rows, up to a constant."""
        with_a_0 = np.log1p(-self._shares) - (components + self.gap * self._shares) ** 2 / (2 * (1 - _SIGNAL))
        return np.asarray((with_a_0 + np.logaddexp(0, self.log_odds(components))).mean(axis=0))


def independent_components(mixtures: Floats, rng: np.random.Generator) -> Floats:
    """(rows, k) uncorrelated combinations of the k columns, with variance 1, that each look most like a noisy bit."""
    white = _whitened(mixtures)
    count = white.shape[1]
    start = _random_rotation(count, rng)
    if count == 1:
        return np.asarray(white @ start)

    sample = white[:: 1 + len(white) // _MOST_ROWS]
    best, failures = _fast_ica(sample, start), 0
    while failures < _MOST_FAILURES:
        trial = _fast_ica(sample, _with_worse_half_shuffled(best, rng))
        if trial.log_likelihoods.sum() > best.log_likelihoods.sum() + _LEAST_GAIN:
            best = trial
        else:
            failures += 1
    return np.asarray(white @ best.rotation)


def _whitened(mixtures: Floats) -> Floats:
    centred = mixtures - mixtures.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return np.asarray(centred @ axes / np.sqrt(np.maximum(variances, _TINY * variances.max() + _TINY**2)))


def _random_rotation(count: int, rng: np.random.Generator) -> Floats:
    return np.asarray(np.linalg.qr(rng.standard_normal((count, count)))[0])


def _with_worse_half_shuffled(unmixing: _Unmixing, rng: np.random.Generator) -> Floats:
    rotation = unmixing.rotation.copy()
    worse = unmixing.log_likelihoods.argsort()[: len(rotation) // 2 + 1]
    rotation[:, worse] = rotation[:, worse] @ _random_rotation(len(worse), rng)
    return rotation


def _fast_ica(white: Floats, rotation: Floats) -> _Unmixing:
    """Improves a rotation until it settles, and fits each bit's share of 1s on the way."""
    bits = _NoisyBits(np.full(len(rotation), 0.5))
    for _ in range(_STEPS_PER_SOURCE * len(rotation)):
        ones = expit(bits.log_odds(white @ rotation))
        # Normal noise alone would pull each axis towards where it already is. Taking that out makes a Newton step.
        pull = white.T @ ones / len(white) - rotation * bits.slope * (ones * (1 - ones)).mean(axis=0)
        left, _, right = np.linalg.svd(bits.gap * pull)
        previous, rotation = rotation, left @ right
        bits = _NoisyBits(np.clip(ones.mean(axis=0), _LEAST_SHARE, 1 - _LEAST_SHARE))
        if np.abs((rotation * previous).sum(axis=0)).min() > 1 - _SETTLED:
            break
    return _Unmixing(rotation, bits.log_likelihoods(white @ rotation))
