"""The prior over the voters' tables. It is centred on the majority vote, which stands where the votes tell no more.

It is conjugate: imaginary items, whose votes are like the real ones and whose labels are the majority's.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.latent.votes.graph import Tables
from tabular_rl.latent.votes.voters import SILENT, UP

# The majority vote is worth this many items to the class balance and to the crowd as a whole.
_MAJORITY_ITEMS = 30.0
# It is worth this many of each rule's votes.
_MAJORITY_VOTES = 40.0
# The crowd's accuracy in a class is worth between this many of each member's votes there; see `_crowd_votes`.
_FEWEST_CROWD_VOTES, _MOST_CROWD_VOTES = 2.0, 30.0
# Where rules depend on each other, it is worth this many times all the items for each unit of `Correlations.misfit`.
_MISFIT_WEIGHT = 10.0
# Likewise for the crowd's `misfit_of_splits`. Anything from 4 up does about as well, and more is the safer side.
_CROWD_MISFIT_WEIGHT = 15.0
# A vote in one class then counts this much in the other. More loses on real crowds with a bias, less on hard items.
_MOST_TIED = 0.25
# A part of a vote, at the prior accuracy, that keeps every probability above 0.
_LEAST_VOTES = 0.1
# Known labels turn the majority round if they contradict it by this many standard errors.
_SIGNIFICANT = 2.0


def majority_labels(bloc_votes: sparse.csr_array, known: Ints, accuracy: float) -> Floats:
    """(items,) the probability of +1 if every vote had this accuracy."""
    margin = bloc_votes.sum(axis=1)
    # The votes alone cannot tell a crowd that is mostly right from one that is mostly wrong.
    checks = np.sign(margin) * known
    if checks.sum() < -_SIGNIFICANT * np.sqrt(np.abs(checks).sum()):
        margin = -margin
    return np.where(known == 0, expit(margin * logit(accuracy)), known > 0)


class Assumptions(NamedTuple):
    """What is settled before the fit.

    Attributes:
        accuracy: That of a vote, if nothing else is known of it.
        balance: The share of +1, if the user fixed it.
        is_rule: (tables,) which belong to rules.
        misfit: The rules' `Correlations.misfit`.
        crowd_misfit: The `misfit_of_splits` of an earlier fit.
    """

    accuracy: float
    balance: float | None
    is_rule: Bools
    misfit: float
    crowd_misfit: float = 0.0


class MajorityPrior:
    """Turns expected counts into the most probable tables. `majority` holds the counts under `majority_labels`."""

    def __init__(self, majority: Tables, assumptions: Assumptions) -> None:
        accuracy, balance, is_rule, misfit, crowd_misfit = assumptions
        self._crowd_distrust = _CROWD_MISFIT_WEIGHT * crowd_misfit
        self._is_rule, self._balance = is_rule, balance
        n_items = majority.classes.sum()
        cast = majority.outcomes[:, :SILENT].sum(axis=(1, 2))
        shares = (majority.classes + _LEAST_VOTES) / (n_items + 2 * _LEAST_VOTES)
        confusion = np.array([[accuracy, 1 - accuracy], [1 - accuracy, accuracy]])
        least = _LEAST_VOTES * np.vstack([confusion, [1, 1]]) * shares

        distrust = _MISFIT_WEIGHT * misfit
        rules_share = cast[is_rule].sum() / max(cast.sum(), 1)
        self._classes = shares * (_MAJORITY_ITEMS + distrust * rules_share * n_items)
        rule_weights = _MAJORITY_VOTES / cast[is_rule] + distrust
        self._rules = rule_weights[:, None, None] * majority.outcomes[is_rule] + least
        crowd = majority.outcomes[~is_rule, :SILENT].sum(axis=0)
        self._crowd = crowd * _MAJORITY_ITEMS / n_items + least[:SILENT]
        self._crowd_votes = _crowd_votes(majority.outcomes[~is_rule, :SILENT])
        self._crowd_rates = ((cast[~is_rule] + _LEAST_VOTES) / (n_items + 2 * _LEAST_VOTES))[:, None, None]

    def tempered(self, ones: Floats, majority: Floats) -> Floats:
        """The probabilities of +1 to learn from: the fit's, mixed with the majority's as far as the crowd misfits."""
        return (ones + self._crowd_distrust * majority) / (1 + self._crowd_distrust)

    def most_probable(self, counts: Tables) -> Tables:
        classes = counts.classes + self._classes
        if self._balance is not None:
            classes = np.array([1 - self._balance, self._balance])
        outcomes = np.empty(counts.outcomes.shape)
        outcomes[self._is_rule] = _normalised(counts.outcomes[self._is_rule] + self._rules)

        # Who is asked says nothing of an item's label, so a member of the crowd is as often silent in each class.
        members = counts.outcomes[~self._is_rule, :SILENT]
        # A class that takes in what the model cannot explain looks like a bias. So a misfit ties the two accuracies.
        members = members + min(self._crowd_distrust, _MOST_TIED) * members[:, ::-1, ::-1]
        crowd = _normalised(members.sum(axis=0) + self._crowd)
        outcomes[~self._is_rule, :SILENT] = self._crowd_rates * _normalised(members + self._crowd_votes * crowd)
        outcomes[~self._is_rule, SILENT:] = 1 - self._crowd_rates
        return Tables(classes / classes.sum(), outcomes)


def _crowd_votes(counts: Floats) -> float:
    """The strength of a beta prior that fits how far the members differ, by the method of moments (Kleinman 1973).

    Args:
        counts: (members, 2 votes, 2 classes).
    """
    cast = counts.sum(axis=1)
    totals = cast.sum(axis=0) + _LEAST_VOTES
    rates = (counts[:, UP].sum(axis=0) + _LEAST_VOTES / 2) / totals
    surprises = (counts[:, UP] - rates * cast) ** 2 / (rates * (1 - rates))
    # Chance adds 1 to a member's squared surprise for each vote, and real differences add some for each pair of votes.
    pairs = (cast * np.maximum(cast - 1, 0)).sum()
    correlation = (surprises - cast).sum() / (pairs + 1)
    return float(max(1 / max(correlation, 1 / (_MOST_CROWD_VOTES + 1)) - 1, _FEWEST_CROWD_VOTES))


def _normalised(counts: Floats) -> Floats:
    """Over the outcomes, in each class."""
    return np.asarray(counts / counts.sum(axis=-2, keepdims=True))
