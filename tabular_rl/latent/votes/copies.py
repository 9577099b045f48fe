"""Finds voters that are copies of each other, and so must not outvote the rest."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.latent.votes.correlations import Correlations

# Voters that correlate by this much are copies. If they are only very accurate, joining them loses almost nothing.
_SURE = 0.97
# Groups that are linked by each of these correlations in turn are tested against the other voters.
_SUSPECT = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3)
# A group is joined if its members' mistakes correlate by this much, by a margin of this many standard errors.
_SHARED_MISTAKES, _SIGNIFICANT = 0.2, 3.0
# Voters that correlate by this much are likely copies, and lose little if wrongly joined. So a smaller margin will do.
_CLOSE, _SIGNIFICANT_IF_CLOSE = 0.7, 2.0
# A group that has under this share of an average item's votes outvotes nobody, and is left as it is.
_LEAST_SHARE = 0.2


def copy_groups(votes: sparse.csr_array, may_join: Bools, is_rule: Bools) -> Ints:
    """(voters,) the lowest number among each voter and its copies. Rules are joined only if they are sure copies."""
    correlations = Correlations.of(votes, may_join, is_rule)
    # Voters that seldom meet can agree by chance, and seldom outvote anybody. So they are less close.
    seen = correlations.shared.diagonal()
    matrix = correlations.matrix * correlations.shared / np.sqrt(np.outer(seen, seen))
    group = _linked(matrix > _SURE)
    is_member = ~is_rule[correlations.voters]
    closeness = np.where(np.outer(is_member, is_member) | (matrix > _SURE), matrix, 0)
    least_members = _LEAST_SHARE * votes.nnz / votes.shape[0]
    for threshold in _SUSPECT:
        suspects = _linked(closeness > threshold)
        for suspect in np.unique(suspects[suspects != group]):
            members = suspects == suspect
            if members.sum() >= least_members and _share_mistakes(correlations, members, group):
                group[members] = suspect

    lowest = np.arange(votes.shape[1])
    for shared in np.flatnonzero(np.bincount(group) > 1):
        voters = correlations.voters[group == shared]
        lowest[voters] = voters.min()
    return lowest


def _linked(is_linked: Bools) -> Ints:
    """For each voter, the first of its connected component."""
    if not is_linked.any():
        return np.arange(len(is_linked))
    component = connected_components(sparse.csr_array(is_linked), directed=False)[1]
    return np.asarray(np.unique(component, return_index=True)[1][component])


def _share_mistakes(correlations: Correlations, members: Bools, group: Ints) -> bool:
    """Whether the members agree with each other more than their agreement with the other voters explains.

    This is Spearman's tetrad test. If a member correlates with the label by `a`, and with two others by `u` and `v`,
    then those two correlate by `u * v / a**2`, which gives `a**2`. Independent members correlate by just that.
    """
    matrix = correlations.matrix
    is_apart = group[:, None] != group
    shared = correlations.shared
    within = float(np.average(matrix, weights=shared * (np.outer(members, members) & is_apart)))
    if within <= _SHARED_MISTAKES:
        return False
    # If `a**2` were this, the members' mistakes would correlate by just `_SHARED_MISTAKES`.
    explained = (within - _SHARED_MISTAKES) / (1 - _SHARED_MISTAKES)
    # Two others that are even closer may be copies themselves, and then are no evidence.
    is_evidence = np.outer(~members, ~members) & is_apart & (matrix <= max(within, _CLOSE))
    met = shared[members].mean(axis=0)
    across = (matrix * shared)[members].mean(axis=0) / np.maximum(met, 1)
    products = np.outer(across, across) * is_evidence
    excess = matrix - products / explained
    # Two others are evidence only as far as they met each other and the members.
    samples = np.minimum(shared, np.minimum.outer(met, met))

    def standard_errors(weights: Floats) -> float:
        error = np.sqrt(2 * (samples * weights**2).sum())
        return float((samples * weights * excess).sum() / error) if error > 0 else 0.0

    if within <= _CLOSE:
        return standard_errors(products) > _SIGNIFICANT
    # The products weigh the pairs best, unless the members are so poor that those are mostly noise.
    return max(standard_errors(products), standard_errors(is_evidence * 1.0)) > _SIGNIFICANT_IF_CLOSE
