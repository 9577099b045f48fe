"""A whole fit, in order: merge equal items, measure how far the rules can be trusted, climb, and check the crowd."""

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from tabular_rl.arrays import Ints
from tabular_rl.latent.fitting.likelihood import Options
from tabular_rl.latent.votes.agreement import misfit_of_splits
from tabular_rl.latent.votes.batches import is_screened, who_was_asked
from tabular_rl.latent.votes.correlations import Correlations
from tabular_rl.latent.votes.graph import VoteGraph, are_silent, distinct_items
from tabular_rl.latent.votes.likelihood import Patterns, Silence, VoteFit, VoteLikelihood
from tabular_rl.latent.votes.prior import Assumptions, majority_labels
from tabular_rl.latent.votes.silence import TIE, contradicts_overlap, share_by_balance, share_by_overlap
from tabular_rl.latent.votes.voters import Voters

# Items without votes all get one label, so a wrong guess is costly. They stay a tie unless that loses this many nats.
_DECISIVE = 10.0
# Unless rules cast more than this share of the votes, the crowd shows what their silence means.
_MOSTLY = 0.5


def fit_votes(
    voters: Voters, votes: sparse.csr_array, known: Ints, accuracy: float, balance: float | None, options: Options
) -> VoteFit:
    """Returns a fit whose `ones` are for each item. `accuracy` and `balance` are as in `Assumptions`."""
    bloc_votes = voters.bloc_votes(votes)
    events = voters.events(bloc_votes)
    majority = majority_labels(bloc_votes, known, accuracy)
    distinct, pattern = distinct_items(events, known)
    repeats, asked = np.bincount(pattern).astype(np.float64), who_was_asked(bloc_votes[distinct], voters.is_rule)
    if is_screened(bloc_votes, voters.is_rule):
        asked = sparse.csr_array(asked.shape)
    patterns = Patterns(events[distinct], known[distinct], majority[distinct], repeats, asked)

    rules_share = voters.is_rule[bloc_votes.indices].sum() / max(bloc_votes.nnz, 1)
    misfit = Correlations.of(bloc_votes, voters.is_rule, voters.is_rule).misfit() if rules_share > 0 else 0.0
    assumptions = Assumptions(accuracy, balance, voters.is_rule_table(), misfit)

    def climb(silence: Silence, options: Options, assumptions: Assumptions = assumptions) -> VoteFit:
        graph = VoteGraph(patterns.events, patterns.known, options.method, options.rng)
        fit = VoteLikelihood(patterns, graph, assumptions, silence).fit(options.settings, options.rng)
        return fit._replace(ones=fit.ones[pattern])

    # Trial fits leave no log. Only exact inference gives the likelihoods to compare.
    trial = options.quiet()._replace(method="exact")
    is_trial_enough = options.method != "gibbs" and not options.settings.get("tensorboard_log")
    is_silent = are_silent(events, known)
    n_silent, voted = int(is_silent.sum()), majority[~is_silent]
    if rules_share <= _MOSTLY or n_silent == 0:
        fit = climb(Silence(balance or float(voted.sum() + TIE) / (len(voted) + 1), is_held=False), trial)
        priors = expit(logit(fit.tables.classes[1]) + asked @ fit.leans)[pattern]
        crowd_misfit = misfit_of_splits(events, voters.is_independent_table(), fit.tables, priors)
        if crowd_misfit == 0 and is_trial_enough:
            return fit
        return climb(fit.silence, options, assumptions._replace(crowd_misfit=crowd_misfit))
    if balance is not None:
        return climb(Silence(share_by_balance(voted, n_silent, balance), is_held=False), options)
    if misfit > 0:
        return climb(Silence(share_by_overlap(bloc_votes), is_held=True), options)

    tied, free = (climb(Silence(TIE, is_held), trial) for is_held in (True, False))
    is_decisive = free.log_likelihood - tied.log_likelihood > _DECISIVE
    # Rules that fire together can mislead the likelihood, so their overlap must agree with it.
    best = free if is_decisive and not contradicts_overlap(bloc_votes, free.ones[is_silent.argmax()]) else tied
    return best if is_trial_enough else climb(best.silence, options)
