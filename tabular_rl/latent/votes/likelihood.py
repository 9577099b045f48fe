"""The likelihood of the votes, as `ascend` climbs it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tabular_rl.arrays import Floats, Ints
from tabular_rl.factor_graph import History, Settings, ascend
from tabular_rl.latent.fitting.momentum import Pacer
from tabular_rl.latent.votes.batches import Batches
from tabular_rl.latent.votes.graph import Tables, VoteGraph, are_silent
from tabular_rl.latent.votes.prior import Assumptions, MajorityPrior
from tabular_rl.latent.votes.voters import N_OUTCOMES, SILENT

# With one bit, a Gibbs sweep gives its exact probability too. No update has noise, so the step never decays.
_SCHEDULE = {"updates": 3, "step_size": 1.0, "decay": 1e9, "max_epochs": 500}
# The default `tol`. In nats for each item it keeps the number of epochs from growing with the table, where the
# likelihood is flat; and a small table need not gain less than this many nats in all.
_TOLERANCE_PER_ITEM, _TOLERANCE = 1e-5, 0.01


class Patterns(NamedTuple):
    """The distinct items.

    Attributes:
        events: From `Voters.events`.
        known: -1 and +1 for known labels, and otherwise 0.
        majority: From `majority_labels`.
        repeats: How many items each stands for.
        asked: From `who_was_asked`.
    """

    events: sparse.csr_array
    known: Ints
    majority: Floats
    repeats: Floats
    asked: sparse.csr_array


class Silence(NamedTuple):
    """The share of +1 among the items without votes, and whether the fit is held to it or only starts there."""

    share: float
    is_held: bool


class VoteFit(NamedTuple):
    """A local maximum. `ones` is each pattern's probability of +1, and `log_likelihood` is NaN if sampled."""

    tables: Tables
    leans: Floats
    ones: Floats
    silence: Silence
    log_likelihood: float
    history: History
    converged: bool


class VoteLikelihood:
    """A `Likelihood` and its `Optimiser`, which takes EM's steps with momentum. Its one item is the whole table."""

    n_items = 1

    def __init__(self, patterns: Patterns, graph: VoteGraph, assumptions: Assumptions, silence: Silence) -> None:
        self._graph, self._silence, self._repeats = graph, silence, patterns.repeats
        self._n_rows = float(patterns.repeats.sum())
        self._patterns_by_outcome = patterns.events.T
        self._silent = np.flatnonzero(are_silent(patterns.events, patterns.known))
        ones = patterns.majority.copy()
        ones[self._silent] = silence.share
        majority = self._counts(ones)
        self._prior = MajorityPrior(majority, assumptions)
        self._majority, self._assumptions = ones, assumptions
        self._batches = Batches(patterns.asked, patterns.repeats, ones)
        self._best = np.log(self._prior.most_probable(majority).flat())
        self._em_step = np.zeros(len(self._best))
        self.step_scales: Floats = np.ones(len(self._best))
        self._pacer = Pacer(len(self._best))

    def fit(self, settings: Mapping[str, object], rng: np.random.Generator) -> VoteFit:
        """Climbs from the majority vote. `settings` override the schedule's."""
        tol = max(_TOLERANCE_PER_ITEM, _TOLERANCE / self._n_rows)
        chosen = Settings(**{**_SCHEDULE, "tol": tol, **settings})  # type: ignore[arg-type]
        result = ascend(self, self._best, chosen, rng, optimiser=self)
        tables = Tables.softmax(self._best)  # The average that `ascend` keeps would only lag.
        ones, log_likelihood = self._posterior(tables)
        return VoteFit(
            tables, self._batches.leans, ones, self._silence, log_likelihood, result.history, result.converged
        )

    def gradient(self, weights: Floats, batch: Ints | None) -> tuple[Floats, float]:
        """For each item. `weights` are the logits of the tables."""
        present = Tables.softmax(weights)
        ones, log_likelihood = self._posterior(present)
        ones = self._prior.tempered(ones, self._majority)
        best = self._prior.most_probable(self._counts(ones))
        self._batches.update(ones, best.classes[1], is_given=self._assumptions.balance is not None)
        self._best = np.log(best.flat())
        self._em_step = self._best - np.log(present.flat())
        gradient = Tables(best.classes - present.classes, best.classes * (best.outcomes - present.outcomes))
        return gradient.flat(), log_likelihood / self._n_rows

    def step(self, gradient: Floats, step_size: float) -> Floats:
        """As an `Optimiser`, for the last gradient."""
        pace = self._pacer.pace(gradient, self._em_step, step_size)
        return pace.move(self._pacer.velocity, self._em_step)

    def _posterior(self, tables: Tables) -> tuple[Floats, float]:
        ones, log_likelihoods = self._graph.posterior(tables, self._batches.shifts)
        if self._silence.is_held:
            ones[self._silent] = self._silence.share
        return ones, float((self._repeats * log_likelihoods).sum())

    def _counts(self, ones: Floats) -> Tables:
        """The expected counts, given each pattern's probability of +1."""
        items = np.stack([1 - ones, ones]) * self._repeats
        classes = items.sum(axis=1)
        outcomes = (self._patterns_by_outcome @ items.T).reshape(-1, N_OUTCOMES, 2)
        outcomes[:, SILENT] = np.maximum(classes - outcomes.sum(axis=1), 0)
        return Tables(classes, outcomes)
