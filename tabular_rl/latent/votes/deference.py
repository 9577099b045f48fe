"""Where the fit departs from the majority vote by less than its own error, the majority stands.

The error of the tables is shared by all items that have the same votes. So it does not average out: it turns them all.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit

from tabular_rl.arrays import Bools, Floats
from tabular_rl.latent.votes.silence import TIE

# Fitted log odds are off by up to about this much over the root of the number of items.
_SAMPLING_ERROR = 12.0
# Voters are never quite independent, so a probability up to the first is in doubt however many items there are.
# One above the second never is.
_LEAST_DOUBT, _MOST_DOUBT = 0.6, 0.75
# Doubtful departures on this share of the items can cost little.
_FEW_ITEMS = 0.02
# Where the majority stands against the fit, its class gets this probability.
_BARE_MAJORITY = 0.501


def doubt_of(ones: Floats, votes: sparse.csr_array) -> float:
    """The probability that a fit must exceed to depart from the majority, given its `ones` for the fitted votes."""
    doubt = float(np.clip(expit(_SAMPLING_ERROR / np.sqrt(len(ones))), _LEAST_DOUBT, _MOST_DOUBT))
    return doubt if _are_doubtful(ones, votes, doubt).mean() > _FEW_ITEMS else TIE


def defer_to_majority(ones: Floats, votes: sparse.csr_array, doubt: float) -> Floats:
    """`ones` with the majority's verdict, or its tie, in place of doubtful departures. Every vote counts in it."""
    verdict = np.array([1 - _BARE_MAJORITY, TIE, _BARE_MAJORITY])[np.sign(votes.sum(axis=1)) + 1]
    return np.where(_are_doubtful(ones, votes, doubt), verdict, ones)


def _are_doubtful(ones: Floats, votes: sparse.csr_array, doubt: float) -> Bools:
    majority = np.sign(votes.sum(axis=1))
    departs = (np.sign(ones - TIE) != majority) & (np.diff(votes.indptr) > 0)
    needed = np.where(majority == 0, doubt, max(doubt, _LEAST_DOUBT))
    return np.asarray(departs & (np.maximum(ones, 1 - ones) <= needed))
