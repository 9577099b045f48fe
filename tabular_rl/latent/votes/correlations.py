"""Correlations between voters, which show where they depend on each other.

If voters are independent given the label, the correlation of any two is the product of their correlations with the
label. Off its diagonal, the matrix then has rank one (Parisi, Strino, Nadler and Kluger 2014).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tabular_rl.arrays import Bools, Floats, Ints

# Only the busiest voters are compared, so that the time stays linear in the number of votes.
_MOST_VOTERS = 500
# With fewer votes, two voters can agree throughout by chance. Rules need fewer, as they also choose where to vote.
_LEAST_VOTES, _LEAST_RULE_VOTES = 30, 3
# Dense products are about this many times as quick as sparse ones, for each multiplication.
_DENSE_SPEED = 50
# Rows are made dense in blocks of this many, to bound the memory.
_BLOCK = 8192
# The rank-one fit has settled well within this many rounds.
_ROUNDS = 50
# A misfit counts from this many standard errors.
_SIGNIFICANT = 3.0


class Correlations(NamedTuple):
    """Those of the voters that can be compared, each pair on the items that both saw.

    A member of the crowd saw the items that it voted on. A rule saw them all, and its silence counts as 0.

    Attributes:
        voters: Their numbers.
        matrix: (voters, voters), with 0 on the diagonal.
        shared: (voters, voters) how many items both saw.
        scaled_means: Each one's mean vote over its standard deviation.
    """

    voters: Ints
    matrix: Floats
    shared: Floats
    scaled_means: Floats
    n_items: int

    @classmethod
    def of(cls, votes: sparse.csr_array, is_wanted: Bools, is_rule: Bools) -> "Correlations":
        """Among the wanted voters that are busy enough, and not constant."""
        n_items, n_voters = votes.shape
        cast = np.bincount(votes.indices, minlength=n_voters)
        means = np.bincount(votes.indices, votes.data, n_voters) / n_items
        is_busy = cast >= np.where(is_rule, _LEAST_RULE_VOTES, _LEAST_VOTES)
        voters = np.flatnonzero(is_wanted & is_busy & (np.abs(means) < 1))
        voters = voters[np.argsort(-cast[voters], kind="stable")[:_MOST_VOTERS]]
        means = means[voters]
        deviations = np.sqrt(cast[voters] / n_items - means**2)
        compared, sees_all = votes[:, voters], is_rule[voters] | (cast[voters] == n_items)
        # The row's votes and their squares, summed over the items that the column saw.
        sums, squares = (np.outer(total, np.ones(len(voters))) for total in (n_items * means, cast[voters]))
        if not sees_all.all():
            saw = abs(compared[:, ~sees_all])
            sums[:, ~sees_all], squares[:, ~sees_all] = _products(compared, saw), _products(abs(compared), saw)
        shared = np.where(sees_all[:, None], np.where(sees_all, n_items, cast[voters]), squares)
        covariances = shared * _products(compared, compared) - sums * sums.T
        variances = np.maximum(shared * squares - sums**2, 1)  # These are whole numbers, and 0 has no covariance.
        matrix = covariances / np.sqrt(variances * variances.T)
        np.fill_diagonal(matrix, 0)
        return cls(voters, matrix, shared, means / deviations, n_items)

    def misfit(self) -> float:
        """For rules: the size of the correlations that no label explains, beyond chance, relative to all of them."""
        n_voters = len(self.voters)
        if n_voters < 2:
            return 0.0
        degrees_of_freedom = max(n_voters * (n_voters - 3) / 2, 1)
        fitted = self._rank_one()
        # Two rules that fire together more often than by chance have a noisier count, by that ratio.
        lift = np.maximum(1 + fitted / np.outer(self.scaled_means, self.scaled_means), 1)
        chi_squared = self.n_items * ((self.matrix - fitted) ** 2 / lift).sum() / 2
        excess = chi_squared - degrees_of_freedom - _SIGNIFICANT * np.sqrt(2 * degrees_of_freedom)
        if excess <= 0:
            return 0.0
        return float(np.sqrt(excess / (self.n_items * (self.matrix**2 / lift).sum() / 2)))

    def _rank_one(self) -> Floats:
        """The least-squares fit in which no rule is worse than chance."""
        loadings = np.full(len(self.voters), np.sqrt(np.abs(self.matrix).mean()))
        for _ in range(_ROUNDS):
            others = np.maximum(loadings @ loadings - loadings**2, np.finfo(float).eps)
            loadings = (loadings + np.clip(self.matrix @ loadings / others, 0, 1)) / 2  # Halving stops oscillation.
        return np.asarray(np.outer(loadings, loadings) - np.diag(loadings**2))


def _products(votes: sparse.csr_array, others: sparse.csr_array) -> Floats:
    """`votes.T @ others` as an array."""
    n_items, n_voters = votes.shape
    if _DENSE_SPEED * (np.diff(votes.indptr) ** 2.0).sum() < n_items * n_voters**2:
        return np.asarray((votes.T @ others).toarray(), dtype=np.float64)
    products = np.zeros((n_voters, others.shape[1]))
    for first in range(0, n_items, _BLOCK):
        left, right = (each[first : first + _BLOCK].toarray().astype(np.float32) for each in (votes, others))
        products += left.T @ right
    return products
