"""A class balance that differs by who was asked, as where teams label different batches of items.

Each member of the crowd has a lean, and an item's prior log odds shift by the mean lean of its voters. Without that,
a batch that is rich in one class would be taken for a bias of the workers who labelled it.
"""

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from tabular_rl.arrays import Bools, Floats

# Batches differ if the voters' shares of +1 vary more than by chance, by this many standard errors.
_SIGNIFICANT = 3.0
# No step moves a lean further than this, since Newton's method overshoots where the logistic curve is flat.
_LONGEST_STEP = 1.0
# From no leans, this many steps come close to those of the majority's labels.
_FIRST_STEPS = 8
# A vote is ruled out on some items if chance would give it this many times there, and under this share of that occurs.
_LEAST_EXPECTED, _RULED_OUT = 8.0, 0.05


def who_was_asked(bloc_votes: sparse.csr_array, is_rule: Bools) -> sparse.csr_array:
    """(items, blocs) each fitted member's share of an item's voters. Rules choose their own items, and have none."""
    asked = sparse.csr_array(abs(bloc_votes[:, : len(is_rule)]), dtype=np.float64)
    asked.data[is_rule[asked.indices]] = 0
    asked.eliminate_zeros()
    n_asked = np.diff(asked.indptr)
    asked.data /= n_asked.repeat(n_asked)
    return asked


def is_screened(bloc_votes: sparse.csr_array, is_rule: Bools) -> bool:
    """Whether the vote of a member who sees every item decides who else is asked.

    Who was asked then only repeats that vote, and a lean would count it twice.
    """
    members = bloc_votes[:, np.flatnonzero(~is_rule)]
    saw, n_items = abs(members), np.count_nonzero(np.diff(members.indptr))
    cast = saw.sum(axis=0)
    if (cast == n_items).all():
        return False
    for sign in (-1, 1):
        said = sparse.csr_array(sign * members[:, np.flatnonzero(cast == n_items)] > 0, dtype=np.float64)
        totals, beside = said.sum(axis=0)[:, None], (said.T @ saw).toarray()
        # On the items that each other member saw, and on those that it did not.
        for counts, items in ((beside, cast), (totals - beside, n_items - cast)):
            expected = totals * items / n_items
            if ((expected >= _LEAST_EXPECTED) & (counts <= _RULED_OUT * expected)).any():
                return True
    return False


class Batches:
    """The leans, as a ridge logistic regression of the labels on who was asked. They are 0 unless batches differ.

    Args:
        asked: From `who_was_asked`, for the distinct items.
        repeats: How many items each of those stands for.
        majority: Their `majority_labels`.
    """

    def __init__(self, asked: sparse.csr_array, repeats: Floats, majority: Floats) -> None:
        self._asked, self._repeats = asked, repeats * (np.diff(asked.indptr) > 0)
        self._variance = _variance_of_leans(asked.sign(), self._repeats, majority)
        self.leans: Floats = np.zeros(asked.shape[1])
        self.shifts: Floats = np.zeros(asked.shape[0])
        for _ in range(_FIRST_STEPS):
            self.update(majority, float(np.average(majority, weights=repeats)))

    def update(self, ones: Floats, balance: float, *, is_given: bool = False) -> None:
        """One step towards these probabilities of +1. A `balance` that is given stays the mean of the items' priors."""
        if self._variance == 0:
            return
        priors = expit(logit(balance) + self.shifts)
        slopes = self._repeats * priors * (1 - priors)
        gradient = self._asked.T @ (self._repeats * (ones - priors)) - self.leans / self._variance
        # Each row of `asked` sums to 1, so this diagonal bounds the Hessian.
        curvature = self._asked.T @ slopes + 1 / self._variance
        self.leans = self.leans + np.clip(gradient / curvature, -_LONGEST_STEP, _LONGEST_STEP)
        if is_given:
            excess = self._repeats @ (expit(logit(balance) + self._asked @ self.leans) - balance)
            self.leans -= np.clip(excess / (slopes.sum() + 1), -_LONGEST_STEP, _LONGEST_STEP)
        self.shifts = self._asked @ self.leans


def _variance_of_leans(saw: sparse.csr_array, repeats: Floats, majority: Floats) -> float:
    """By the method of moments, from how far the majority's labels on each voter's items are from those on all."""
    n_items, cast = repeats.sum(), saw.T @ repeats
    is_partial = (cast > 0) & (cast < n_items)
    if not is_partial.any():
        return 0.0
    balance = np.average(majority, weights=repeats)
    spread = np.average((majority - balance) ** 2, weights=repeats)
    if np.isclose(spread, 0):
        return 0.0
    surpluses = (saw.T @ (repeats * (majority - balance)))[is_partial]
    team_size, cast = cast.sum() / n_items, cast[is_partial]
    excess = (surpluses**2 / (spread * cast * (1 - cast / n_items)) - 1).sum()
    # The members of a team share their luck, which widens the error.
    if excess <= _SIGNIFICANT * np.sqrt(2 * len(cast) * team_size):
        return 0.0
    variance_of_shares = spread * excess / cast.sum()
    return float(team_size * variance_of_shares / (balance * (1 - balance)) ** 2)
