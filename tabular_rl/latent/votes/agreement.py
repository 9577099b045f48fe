"""A posterior predictive check: whether the crowd's votes split on the items as the fitted model says they would.

They do not if some items are hard for everybody, or if earlier votes decide who is asked. The fit then bends a class to
take in what it cannot explain, so it must not be trusted far from the majority.
"""

import numpy as np
from scipy import sparse

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.latent.votes.graph import Tables
from tabular_rl.latent.votes.voters import N_OUTCOMES, SILENT, UP

# Items are binned by their share of votes for +1, to the nearest of this many steps.
_STEPS = 6
# The fit is free to match about this many features of the bins: their total, the balance, and two accuracies.
_MATCHED = 4
# Each item is simulated this many times, so that the simulation adds little noise; or fewer, to keep to these votes.
_REPLICAS, _MOST_VOTES = 20, 500_000
# A misfit counts from this many standard errors. A false alarm costs only a part of the lead over the majority.
_SIGNIFICANT = 2.0
# A class may be just the hard items if the crowd is this near to a coin in it, and this many times as far in the other.
_NEAR_A_COIN, _FAR_CLEARER = 0.15, 2.0
# The splits cannot show that, so it counts as a misfit that Cohen calls medium.
_MEDIUM = 0.3


def misfit_of_splits(events: sparse.csr_array, is_tested: Bools, tables: Tables, priors: Floats) -> float:
    """The effect size (Cohen's w) of the misfit, beyond chance.

    Args:
        events: From `Voters.events`, for each item.
        is_tested: (tables,) those whose votes count.
        tables: The fitted probabilities.
        priors: (items,) the probability of +1 before any vote is seen.
    """
    table, outcome = np.divmod(events.indices, N_OUTCOMES)
    item = np.arange(events.shape[0]).repeat(np.diff(events.indptr))
    is_kept = is_tested[table]
    if not is_kept.any():
        return 0.0
    table, outcome, item = table[is_kept], outcome[is_kept], item[is_kept]
    cast = np.bincount(item)

    def bins(are_up: Bools) -> Ints:
        shares = np.bincount(item, are_up)[cast > 0] / cast[cast > 0]
        return np.bincount(np.rint(_STEPS * shares).astype(np.int64), minlength=_STEPS + 1)

    rng = np.random.default_rng(0)  # The check is a function of the votes, whatever the fit's seed.
    up_rates = tables.outcomes[:, UP] / tables.outcomes[:, :SILENT].sum(axis=1)
    replicas = int(np.clip(_MOST_VOTES // len(item), 1, _REPLICAS))
    expected = np.zeros(_STEPS + 1)
    for _ in range(replicas):
        labels = (rng.random(len(priors)) < priors).astype(np.int64)
        expected += bins(rng.random(len(item)) < up_rates[table, labels[item]]) / replicas

    observed = bins(outcome == UP)
    chi_squared = ((observed - expected) ** 2 / (expected + 1)).sum() / (1 + 1 / replicas)
    degrees_of_freedom = _STEPS + 1 - _MATCHED
    excess = chi_squared - degrees_of_freedom - _SIGNIFICANT * np.sqrt(2 * degrees_of_freedom)
    nearer, further = np.sort(np.sqrt(np.bincount(table, minlength=len(up_rates)) @ (up_rates - 0.5) ** 2 / len(table)))
    is_class_of_guesses = nearer < _NEAR_A_COIN and further > _FAR_CLEARER * nearer
    return max(float(np.sqrt(max(excess, 0) / observed.sum())), _MEDIUM * is_class_of_guesses)
