"""Finds voters whose votes have nothing to do with the items, and so must not be taken for the label."""

import numpy as np
from scipy import sparse

from tabular_rl.arrays import Bools, Ints

# A rule that fires on this share of the items can pass for the label. Below it, the test would also take out good rules
# for a very common class, which are hardly related to the others either.
_LEAST_SHARE = 0.5
# A rule is related to the other voters if its log odds ratio is this many standard errors from 0.
_SIGNIFICANT = 2.5


def are_constant(votes: sparse.csr_array) -> Bools:
    """(voters,) which cast one vote on every item, while others tell the items apart."""
    return np.asarray((np.abs(votes.sum(axis=0)) == votes.shape[0]) & (np.ptp(votes.sum(axis=1)) > 0))


def fire_at_random(votes: sparse.csr_array, is_rule: Bools) -> Bools:
    """(voters,) the busy rules that fire as often where the other voters disagree with them as where they agree."""
    cast = np.bincount(votes.indices, minlength=votes.shape[1])
    suspects = np.flatnonzero(is_rule & (cast >= _LEAST_SHARE * votes.shape[0]))
    is_random = np.zeros(len(cast), dtype=bool)
    margin = votes.sum(axis=1)
    # A random rule blurs the test of the others, so the busiest are taken out first.
    for rule in suspects[np.argsort(-cast[suspects], kind="stable")]:
        own = votes[:, [rule]].toarray().ravel()
        if _are_unrelated(own != 0, margin - own):
            is_random[rule] = True
            margin = margin - own
    return is_random


def _are_unrelated(fires: Bools, margin: Ints) -> bool:
    """By the odds ratio of firing and the margin's sign, with Woolf's standard error and Haldane's added half."""
    counts = np.bincount((2 * fires + (margin > 0))[margin != 0], minlength=4) + 0.5
    log_ratio = abs(np.log(counts) @ [1, -1, -1, 1])
    error = np.sqrt((1 / counts).sum())
    return bool(log_ratio < _SIGNIFICANT * error)
