"""How the bits change the distribution of an episode's first state."""

import numpy as np
from scipy.special import betainc, logsumexp, softmax

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.data import Rollouts
from tabular_rl.latent.fitting.likelihood import Fit

# A share is taken to lie in one of these cells. They narrow towards 0 and 1, as the error of a share does.
_EDGES = np.sin(np.linspace(0, np.pi / 2, 101)) ** 2
_SHARES = (_EDGES[:-1] + _EDGES[1:]) / 2
# How many episodes' worth of the overall share a state may begin with. The first makes all states alike.
_STRENGTHS = np.append(1e9, np.geomspace(1000, 0.01, 11))
# A weaker prior must gain this many nats, which chance does about one time in forty.
_NATS_BY_CHANCE = 2.0
# These give how often the bits go together to about a hundredth, and proportional fitting to about the same.
_DRAWS, _SWEEPS = 20_000, 30
_TINY = 1e-9


def fit_first_states(fit: Fit, rollouts: Rollouts, pooled: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The weights and shares of `start_distribution`, from a fit to these rollouts and the `pooled` distribution."""
    unrolled, template = fit.unrolled, fit.unrolled.template
    shares = np.full((len(pooled), len(template.slots)), 0.5)
    firsts, numbers = rollouts.starts[:-1], rollouts.step_numbers()
    if numbers is not None:
        firsts = firsts[numbers.has_start]
    seen, place = np.unique(rollouts.state[firsts], return_inverse=True)
    ones_of: dict[int, Floats] = {}
    for slot in fit.active_slots():
        if len(seen) < 2 or template.slots[slot].family.has_which:
            continue
        ones = np.clip(fit.ones[unrolled.slot_nodes(slot, firsts)], _TINY, 1 - _TINY)
        were_events = template.acts_on[template.alternatives.is_start, slot].any()
        # The share of ones that the fit expected before it saw an episode's steps.
        expected = (np.bincount(place, ones) / np.bincount(place))[place] if were_events else ones.mean()
        own = _shares_by_state(place, (1 - ones) / (1 - expected), ones / expected, float(ones.mean()))
        if own is not None:
            shares[:, slot], shares[seen, slot], ones_of[slot] = ones.mean(), own, ones
    if len(ones_of) < 2:
        return pooled, shares

    slots, episodes = list(ones_of), rng.integers(len(firsts), size=_DRAWS)
    draws = rng.random((len(slots), _DRAWS)) < np.array([ones[episodes] for ones in ones_of.values()])
    weights, is_possible = pooled.copy(), pooled > 0
    part = np.ix_(np.flatnonzero(is_possible), np.array(slots))
    weights[is_possible], shares[part] = _jointly(pooled[is_possible], shares[part], draws)
    return weights, shares


def start_distribution(weights: Floats, shares: Floats, values: Ints) -> Floats:
    """Bayes' rule, from (states,) `weights`, each state's (states, slots) `shares` of ones, and the slots' `values`."""
    log_chances = np.log(np.where(values, shares, 1 - shares)).sum(axis=1)
    initial = weights * np.exp(log_chances - log_chances.max())
    return np.asarray(initial / initial.sum())


def _shares_by_state(place: Ints, if_0: Floats, if_1: Floats, overall: float) -> Floats | None:
    """Each state's posterior mean share of ones, or `None` if the log does not tell them apart.

    `if_0` and `if_1` are the likelihoods of each episode's steps. Counting the fit's probabilities instead would blur
    the shares wherever the steps leave a bit in doubt. The shares have a beta prior, whose strength the log chooses.
    """
    log_likelihood = np.column_stack([np.bincount(place, np.log(if_0 + each * (if_1 - if_0))) for each in _SHARES])
    below = betainc(_STRENGTHS[:, None] * overall, _STRENGTHS[:, None] * (1 - overall), _EDGES)
    log_priors = np.log(np.maximum(np.diff(below), np.finfo(float).tiny))
    evidence = np.array([logsumexp(log_likelihood + log_prior, axis=1).sum() for log_prior in log_priors])
    if evidence.max() - evidence[0] < _NATS_BY_CHANCE:
        return None
    return np.asarray(softmax(log_likelihood + log_priors[evidence.argmax()], axis=1) @ _SHARES)


def _jointly(pooled: Floats, shares: Floats, draws: Bools) -> tuple[Floats, Floats]:
    """Bayes' rule takes the bits to be independent given the state. This corrects its arguments where they are not.

    Iterative proportional fitting makes each side of each bit, in the (slots, draws) `draws`, start as its shares say.
    """
    settings, counts = np.unique(draws, axis=1, return_counts=True)
    factors = np.ones((len(settings), 2, len(pooled)))
    table = np.tile(pooled, (len(counts), 1))  # (settings, states)
    for _ in range(_SWEEPS):
        for own, share, own_factors in zip(settings, shares.T, factors, strict=True):
            for value in np.unique(own):
                rows, wanted = own == value, pooled * (share if value else 1 - share)
                found = counts[rows] @ table[rows] / counts[rows].sum()
                change = wanted / wanted.sum() / found
                own_factors[int(value)] *= change
                table[rows] *= change
            table /= table.sum(axis=1, keepdims=True)
    totals = factors.sum(axis=1)
    return softmax(np.log(pooled) + np.log(totals).sum(axis=0)), np.clip(factors[:, 1] / totals, _TINY, 1 - _TINY).T
