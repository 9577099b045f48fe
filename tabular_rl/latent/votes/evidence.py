"""What a table shows of its own coding: whether 0 abstains and -1 is a class, or the other way round."""

from typing import Literal

import numpy as np
from scipy import sparse
from scipy.special import comb

from tabular_rl.arrays import Floats
from tabular_rl.latent.votes.plans import may_be_planned, zeros_follow_agreement
from tabular_rl.latent.votes.reading import VALUES, Cells

_MINUS, _ZERO, _ONE = range(3)

# The evidence, in standard errors, that shows a table to be signed. More would refuse many and catch few more.
_SHOWS_SIGNED = 1.5
# The evidence that shows it to be binary, so that it is refused without the cost of comparing two fits.
_SHOWS_BINARY = -3.0
# The log of a voter's votes in one reading over those in the other can well be this large, if one class is rare.
_USUAL_FOR_CROWD, _USUAL_FOR_RULE = 2.0, 1.0
# Beyond that, the value that fills the table is likely to abstain. Each further unit counts this many standard errors.
_FEWER_VOTES = 3.0
# A crowd that gives 0 in under this share of the cells gains this many instead, so it is signed unless the 0s object.
_FEW_ZEROS, _BUSY_CROWD = 0.1, 2.0
# That two values attract each other counts for this much, beside that two avoid each other. Rules can mimic it.
_ATTRACTION = 0.2
# Rules seldom catch more than this share of their class on average, whereas a crowd gets most of it right.
_MOST_RULES_CATCH = 0.4
# A share or a lift counts from this many standard errors.
_SIGNIFICANT = 2.0
# Items on which more voters than this agree are too few to tell more.
_MOST_AGREEING = 6


def shown_coding(cells: Cells) -> Literal["signed", "binary", "gaps"] | None:
    """The coding that the table speaks for, or None if it leaves that open; "gaps" if its gaps follow its votes."""
    is_full = sum(cells.holding[value].sum() for value in VALUES) >= np.prod(cells.shape)
    is_matrix = sparse.issparse(cells.holding[0]) and cells.items is None
    if is_matrix and not is_full and (cells.has(-1) or not cells.has(0)):
        # The cells that are left out abstain, so -1 is a class; unless they were the votes for class 0.
        # Those look just like the gaps that a plan leaves.
        return "gaps" if _evidence_for_signed(cells, blanks_are_zeros=True) < _SHOWS_BINARY else "signed"
    if not cells.has(0):
        return "signed" if not is_full or _are_crowd(cells) else None
    if cells.has(1) and not cells.has(-1):
        return None  # A vote against and the silence of a rule look alike.
    evidence = _evidence_for_signed(cells, blanks_are_zeros=False)
    # That evidence takes abstentions to be blind to the votes. Where a plan may decide them, it can be backwards.
    if evidence > _SHOWS_SIGNED:
        return None if may_be_planned(cells, abstain=-1) else "signed"
    if zeros_follow_agreement(cells):
        return "signed"
    return "binary" if evidence < _SHOWS_BINARY and not may_be_planned(cells, abstain=0) else None


def _evidence_for_signed(cells: Cells, *, blanks_are_zeros: bool) -> float:
    """Roughly in standard errors, and negative if it is for the binary coding.

    An abstention goes about as well with either class, so of the three pairs of values, the two classes are the odd
    one out. They avoid each other; or attract each other, where some items get many more votes than others.
    """
    by_voter = np.array([cells.holding[value].sum(axis=0) for value in VALUES], dtype=np.float64)
    if blanks_are_zeros:
        by_voter[_ZERO] = np.maximum(cells.shape[0] - by_voter[_MINUS] - by_voter[_ONE], 0)
    # For each voter: a 1, and how often the other voters give each value.
    weights = np.column_stack([np.ones(cells.shape[1]), (by_voter.sum(axis=1, keepdims=True) - by_voter).T])
    sums = np.array([cells.holding[value] @ weights for value in VALUES])
    if blanks_are_zeros:
        sums[_ZERO] = np.maximum(weights.sum(axis=0) - sums[_MINUS] - sums[_ONE], 0)

    signed, signed_influence = _log_lift(sums, _ONE, _MINUS)
    binary, binary_influence = _log_lift(sums, _ONE, _ZERO)
    neither, _ = _log_lift(sums, _ZERO, _MINUS)
    avoidance = min(binary, neither) - min(signed, neither)
    attraction = max(signed, neither) - max(binary, neither)
    evidence = float((avoidance + _ATTRACTION * attraction) / np.linalg.norm(signed_influence - binary_influence))

    minuses, zeros, ones = by_voter
    # A few 0s say little, but then a -1 that depends on the 1s of a crowd is no abstention.
    is_related = abs(signed) > _SIGNIFICANT * np.linalg.norm(signed_influence)
    if zeros.sum() < _FEW_ZEROS * by_voter.sum() and is_related and _are_crowd(cells):
        return evidence + _BUSY_CROWD
    fewer_votes = np.log((zeros + ones + 1) / (minuses + ones + 1))
    usual = np.where(by_voter.all(axis=0), _USUAL_FOR_CROWD, _USUAL_FOR_RULE)
    evidence += _FEWER_VOTES * float(np.median(fewer_votes - np.clip(fewer_votes, -usual, usual)))
    # Rules that fire together also make 1 avoid -1, so that shows nothing if every voter could be a binary rule.
    could_be_rules = not (ones * zeros).any() and (ones * minuses).any()
    return min(evidence, 0.0) if could_be_rules and not _are_crowd(cells) else evidence


def _log_lift(sums: Floats, one: int, other: int) -> tuple[float, Floats]:
    """The log of how often two values meet on an item, over how often they would by chance; and its influences.

    The influences are how far each item moves it. Their norm is its standard error, even if voters are dependent.

    Args:
        sums: (values, items, 1 + values) the weights of `_evidence_for_signed`, summed over the cells of each value.
        one: A position in `VALUES`.
        other: Another.
    """
    met = sums[one, :, 0] * sums[other, :, 0]
    by_chance = (sums[one, :, 1 + other] + sums[other, :, 1 + one]) / (2 * len(met))
    # One imaginary meeting keeps the logarithm finite. It has an influence too, which no other pair shares.
    all_met, all_by_chance = met.sum() + 1, by_chance.sum() + 1
    influences = met / all_met - 2 * by_chance / all_by_chance
    imaginary = np.eye(len(VALUES))[other] / all_met
    return float(np.log(all_met / all_by_chance)), np.append(influences - influences.mean(), imaginary)


def _are_crowd(cells: Cells) -> bool:
    """Whether the voters agree on 1 too often to be rules for class 1, whose silence is -1.

    Where several voters give 1, the item is likely positive. So the rate at which a further voter joins them is a
    lower bound on the share of that class that voters catch.
    """
    ones = cells.holding[1] > 0
    rates = ones.sum(axis=0) / cells.shape[0]
    varied = np.flatnonzero((rates > 0) & (rates < 1))  # Constant voters would only blur the test.
    if np.mean(rates[varied] if len(varied) else rates) > _MOST_RULES_CATCH:
        return True
    counts, items = np.unique(ones[:, varied].sum(axis=1), return_counts=True)
    for agreeing in range(1, min(len(varied) - 1, counts.max(), _MOST_AGREEING) + 1):
        groups, others = comb(counts, agreeing), len(varied) - agreeing
        rate = np.average(counts - agreeing, weights=items * groups) / others
        sample = others * (items @ groups) ** 2 / (items @ groups**2)
        if rate - _SIGNIFICANT * np.sqrt(_MOST_RULES_CATCH * (1 - _MOST_RULES_CATCH) / sample) > _MOST_RULES_CATCH:
            return True
    return False
