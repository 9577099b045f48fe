"""Independent component analysis for sources that are bits seen through noise.

It is symmetric FastICA (Hyvärinen 1999), whose nonlinearity is a bit's posterior probability. Skewness and kurtosis
would do for a few bits. With dozens they follow the outliers, since they grow as powers where a probability levels off.
"""

import numpy as np
from scipy.special import expit, logit

from tabular_rl.arrays import Floats

# The share of a component's variance that is taken to be its bit's. Clearer bits are found anyway, and much fainter
# ones are not found among many whatever is assumed.
_SIGNAL = 0.6
# The rotation wanders until a few bits stand out, and then the rest soon follow. With more bits it wanders for longer.
_STEPS_PER_SOURCE = 25
# It has settled when no axis turns by more than this in a step, as 1 - cosine. That is about a quarter of a degree.
_SETTLED = 1e-5
# Enough to find a rotation, which has few unknowns.
_MOST_ROWS = 20_000
# Keeps a component from settling on a handful of outliers as its rarer value.
_LEAST_SHARE = 0.03
_TINY = 1e-9


def independent_components(mixtures: Floats, rng: np.random.Generator) -> Floats:
    """(rows, k) uncorrelated combinations of the k columns, with variance 1, that each look most like a noisy bit."""
    white = _whitened(mixtures)
    count = white.shape[1]
    rotation = np.linalg.qr(rng.standard_normal((count, count)))[0]
    sample, shares = white[:: 1 + len(white) // _MOST_ROWS], np.full(count, 0.5)
    for _ in range(_STEPS_PER_SOURCE * count if count > 1 else 0):
        previous = rotation
        rotation, shares = _improved(sample, rotation, shares)
        if np.abs((rotation * previous).sum(axis=0)).min() > 1 - _SETTLED:
            break
    return np.asarray(white @ rotation)


def _whitened(mixtures: Floats) -> Floats:
    centred = mixtures - mixtures.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    return np.asarray(centred @ axes / np.sqrt(np.maximum(variances, _TINY * variances.max() + _TINY**2)))


def _improved(white: Floats, rotation: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """One step for the rotation, and for each bit's share of 1s."""
    # A component is a mixture of two normals whose means are `gap` apart.
    gap = np.sqrt(_SIGNAL / (shares * (1 - shares)))
    midpoint, slope = gap * (0.5 - shares), gap / (1 - _SIGNAL)
    ones = expit(slope * (white @ rotation - midpoint) + logit(shares))

    # Normal noise alone would pull each axis towards where it already is. Taking that out makes it a Newton step.
    pull = white.T @ ones / len(white) - rotation * slope * (ones * (1 - ones)).mean(axis=0)
    left, _, right = np.linalg.svd(gap * pull)
    return left @ right, np.clip(ones.mean(axis=0), _LEAST_SHARE, 1 - _LEAST_SHARE)
