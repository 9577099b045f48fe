"""Decides how each voter counts, and turns votes into events."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import bdtr

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.latent.votes.copies import copy_groups
from tabular_rl.latent.votes.uninformative import are_constant, fire_at_random

DOWN, UP, SILENT = range(3)
N_OUTCOMES = 3

# Each parent triples the number of a voter's tables.
_MOST_PARENTS = 4
# A rule casts at most this share of its votes the other way, and so few that the crowd would only by this chance.
_STRAY_SHARE, _BY_CHANCE = 0.05, 1e-3
# Where teammates vote correlates by the first of these. It takes the second to doubt a rule that never strays.
_SAME_BATCH, _SAME_ITEMS = 0.2, 0.9
# Fewer shared items can be chance.
_LEAST_MEETINGS = 10


class Voters(NamedTuple):
    """Copies form one bloc, which casts their majority's vote. Every other voter is a bloc of its own.

    A bloc has a table of the probabilities of `DOWN`, `UP` and `SILENT` in each class; or one for each way that its
    parents can vote. A last table serves voters that the fit never saw.

    Attributes:
        bloc: (voters,) each one's.
        is_rule: (blocs,) which vote one way, so that their evidence lies in whether they vote at all.
        is_ignored: (blocs,) which are constant, or fire at random.
        parents: The blocs that a bloc depends on.
    """

    bloc: Ints
    is_rule: Bools
    is_ignored: Bools
    parents: Mapping[int, list[int]]

    @classmethod
    def of(cls, votes: sparse.csr_array, dependencies: Sequence[tuple[int, int]]) -> "Voters":
        """From (items, voters) votes, and pairs of voters that the user says are dependent."""
        pairs = np.array(dependencies, dtype=np.int64).reshape(-1, 2)
        is_rule = _are_rules(votes)
        bloc = copy_groups(votes, ~np.isin(np.arange(votes.shape[1]), pairs), is_rule)
        # A rule's silences are counted over all items at once, which leaves no room for a parent.
        for one, other in pairs[is_rule[pairs].any(axis=1)]:
            bloc[bloc == bloc[other]] = bloc[one]
        bloc = np.unique(bloc, return_inverse=True)[1]

        parents: dict[int, list[int]] = {}
        for parent, child in np.unique(np.sort(bloc[pairs], axis=1), axis=0).tolist():
            if parent != child:
                parents.setdefault(child, []).append(parent)
        bloc_votes = _bloc_votes(votes, bloc)
        is_ignored = are_constant(bloc_votes)
        bloc_votes = _without(bloc_votes, np.flatnonzero(is_ignored))
        is_rule = _are_rules(bloc_votes)
        is_ignored |= fire_at_random(bloc_votes, is_rule)
        is_rule &= ~is_ignored
        for child, own in parents.items():
            is_rule[child] = False
            if len(own) > _MOST_PARENTS:
                voter = np.argmax(bloc == child)
                raise ValueError(f"voter {voter} depends on more than {_MOST_PARENTS} voters with lower numbers")
        return cls(bloc, is_rule, is_ignored, parents)

    def groups(self) -> list[list[int]]:
        """The voters of each bloc that has several."""
        return [np.flatnonzero(self.bloc == shared).tolist() for shared in np.flatnonzero(np.bincount(self.bloc) > 1)]

    def is_rule_table(self) -> Bools:
        """(tables,) which belong to rules."""
        return np.append(self.is_rule.repeat(self._table_counts()), False)

    def is_independent_table(self) -> Bools:
        """(tables,) which belong to members of the crowd that have no parents."""
        counts = self._table_counts()
        return np.append((~self.is_rule & (counts == 1)).repeat(counts), False)

    def bloc_votes(self, votes: sparse.csr_array) -> sparse.csr_array:
        """(items, blocs). Columns of `votes` beyond the fitted voters are new voters, and come out as further blocs."""
        new_blocs = len(self.is_rule) + np.arange(votes.shape[1] - len(self.bloc))
        return _without(_bloc_votes(votes, np.append(self.bloc, new_blocs)), np.flatnonzero(self.is_ignored))

    def events(self, bloc_votes: sparse.csr_array) -> sparse.csr_array:
        """(items, tables * N_OUTCOMES) an entry of 1 for each vote. Silences are left out."""
        first_table = np.append(0, np.cumsum(self._table_counts()))
        table = first_table[np.minimum(bloc_votes.indices, len(self.is_rule))]
        for child, parents in self.parents.items():
            own = np.flatnonzero(bloc_votes.indices == child)
            items = np.searchsorted(bloc_votes.indptr, own, side="right") - 1
            parents_votes = bloc_votes[:, parents].toarray()[items]
            table[own] += (parents_votes + 1) @ N_OUTCOMES ** np.arange(len(parents))
        outcome = N_OUTCOMES * table + (bloc_votes.data > 0)
        shape = bloc_votes.shape[0], N_OUTCOMES * (first_table[-1] + 1)
        return sparse.csr_array((np.ones(len(outcome)), outcome, bloc_votes.indptr), shape)

    def _table_counts(self) -> Ints:
        counts = np.ones(len(self.is_rule), dtype=np.int64)
        for child, parents in self.parents.items():
            counts[child] = N_OUTCOMES ** len(parents)
        return counts


def _bloc_votes(votes: sparse.csr_array, bloc: Ints) -> sparse.csr_array:
    if (bloc == np.arange(len(bloc))).all():
        return votes
    members = sparse.csr_array((np.ones(len(bloc), dtype=np.int32), (np.arange(len(bloc)), bloc)))
    return sparse.csr_array(votes @ members).sign()


def _without(votes: sparse.csr_array, silenced: Ints) -> sparse.csr_array:
    if not len(silenced):
        return votes
    kept = votes.copy()
    kept.data[np.isin(kept.indices, silenced)] = 0
    kept.eliminate_zeros()
    return kept


def _are_rules(votes: sparse.csr_array) -> Bools:
    """(voters,) which vote one way, and not just because they cast few votes or one class is rare."""
    counts = np.bincount(2 * votes.indices + (votes.data > 0), minlength=2 * votes.shape[1]).reshape(-1, 2)
    cast, strays = counts.sum(axis=1), counts.min(axis=1)
    crowd = counts[strays > 0].sum(axis=0) + 1
    stray_rate = (crowd / crowd.sum())[counts.argmin(axis=1)]
    is_one_way = (cast > 0) & (strays <= _STRAY_SHARE * cast)
    is_rule: Bools = is_one_way & (bdtr(strays, cast, stray_rate) < _BY_CHANCE)
    # Among rules, one that fires too seldom to prove itself is a rule too.
    is_table_of_rules = 2 * cast[is_rule].sum() > cast.sum() or not strays.any()
    rules = np.flatnonzero(is_one_way if is_table_of_rules else is_rule)
    closeness = _closeness_to_crowd(votes, rules, np.flatnonzero(~is_one_way & (cast > 0)))
    # A good worker votes one way too, if its team's batch is nearly all of one class.
    is_teammate = closeness > np.where(strays[rules] > 0, _SAME_BATCH, _SAME_ITEMS)
    return np.isin(np.arange(len(cast)), rules[~is_teammate])


def _closeness_to_crowd(votes: sparse.csr_array, rules: Ints, crowd: Ints) -> Floats:
    """(rules,) the largest correlation between where each votes and where a member of the crowd does."""
    if not len(rules) or not len(crowd):
        return np.zeros(len(rules))
    fired, saw = abs(votes[:, rules]), abs(votes[:, crowd])
    met = sparse.coo_array(fired.T @ saw)
    own, other = fired.mean(axis=0)[met.row], saw.mean(axis=0)[met.col]
    variances = np.maximum(own * (1 - own) * other * (1 - other), np.finfo(float).eps)
    correlations = (met.data / votes.shape[0] - own * other) / np.sqrt(variances)
    closeness = np.zeros(len(rules))
    np.maximum.at(closeness, met.row, correlations * (met.data >= _LEAST_MEETINGS))
    return closeness
