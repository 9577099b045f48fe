"""Which bits of an episode have such similar effects that one can stand in for the other."""

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.latent.structure.unrolled import Unrolled

# Under this correlation, changing two bits costs nearly what the two changes do apart.
_LEAST_CORRELATION = 0.25


def overlapping_slots(unrolled: Unrolled, effects: Floats) -> Ints:
    """(pairs, 2) slots that each hold one bit of an episode, and whose effects on the log's events are correlated."""
    template, alternatives = unrolled.template, unrolled.template.alternatives
    slots = np.flatnonzero([family.per == "episode" and not family.has_which for family, _ in template.slots])
    if len(slots) < 2 or unrolled.is_separable:
        return np.empty((0, 2), dtype=np.int64)
    counts = np.bincount(unrolled.observed.alternative, minlength=len(alternatives))[:, None] * 1.0
    own = effects[:, slots]
    centred = own - alternatives.totals(counts * own) / np.maximum(alternatives.totals(counts), 1)
    covariance = centred.T @ (counts * centred)
    deviation = np.sqrt(covariance.diagonal())
    overlaps = np.abs(covariance) > _LEAST_CORRELATION * np.outer(deviation, deviation)
    return np.asarray(slots[np.argwhere(np.triu(overlaps, 1))])
