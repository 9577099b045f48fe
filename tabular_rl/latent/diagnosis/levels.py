"""Whether the episodes' own levels take two values, or are spread as a drift would spread them.

An episode at level `x` has the logits `base + x * effects`, so a bit gives the levels 0 and 1, and a drift those
between and beyond. Both accounts are scored as mixtures, which the order of the episodes cannot flatter.
"""

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_expit, logsumexp

from tabular_rl.arrays import Floats, sums_by
from tabular_rl.latent.fitting.likelihood import Fit
from tabular_rl.latent.structure.unrolled import NO_NODE

# A bit that cuts a drift in two sits well inside it, so the drift's ends lie beyond 0 and 1.
_LEVELS = np.linspace(-2, 3, 101)
# In nats. Beyond the mean, the two levels have two free numbers, which gain this by chance once in a thousand logs.
_CLEAR_GAIN = 7.0


class _Episodes:
    """The likelihood of each episode, as a function of its level."""

    def __init__(self, fit: Fit, slot: int) -> None:
        unrolled, observed = fit.unrolled, fit.unrolled.observed
        self._alternatives = unrolled.template.alternatives
        self._base, self._effects = fit.weights.base[:, None], fit.weights.effects[:, [slot]]
        is_acted_on = unrolled.acting_nodes[slot] != NO_NODE
        places = unrolled.episode_of_step[observed.step], observed.alternative
        self._counts = sparse.csr_array((is_acted_on * 1.0, places), (observed.n_episodes, len(self._alternatives)))
        # The reaction term takes out an episode's own pull on the effects, which would pass for a level of its own.
        self._offsets = sums_by(unrolled.episode_of_node(), fit.offsets, observed.n_episodes)[:, None]

    def log_likelihoods(self, levels: Floats) -> Floats:
        """(episodes, levels)."""
        log_probabilities = self._alternatives.log_softmax(self._base + self._effects * levels)
        return np.asarray(self._counts @ log_probabilities + self._offsets * levels)


def are_two_valued(fit: Fit, slot: int) -> bool:
    """For a model of one bit: whether two levels explain the episodes clearly better than those of the log's course.

    Under a drift, each episode has the level of its stretch of the log, and no mixture does better than those levels.
    A bit that grows more common gives stretches that lie between its two levels, and sorting gives some beyond them.
    """
    episodes = _Episodes(fit, slot)
    on_grid = episodes.log_likelihoods(_LEVELS)
    # With this many stretches, the noise in their levels costs less than a nat, however long the log is.
    stretches = np.array_split(on_grid, int(np.sqrt(len(on_grid))))
    course = np.bincount([stretch.sum(axis=0).argmax() for stretch in stretches], minlength=len(_LEVELS))
    as_drift = logsumexp(on_grid, b=course / course.sum(), axis=1).sum()

    def loss(mixture: Floats) -> float:
        levels, log_odds = mixture[:2], mixture[2]
        joint = episodes.log_likelihoods(levels) + log_expit([-log_odds, log_odds])
        return float(as_drift - np.logaddexp(*joint.T).sum())

    return bool(-minimize(loss, np.array([0.0, 1.0, 0.0]), method="L-BFGS-B").fun > _CLEAR_GAIN)
