"""Answers under fixed weights: the probability of each bit, and the likelihood of each episode."""

import warnings

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.factor_graph import NotMixedWarning
from tabular_rl.latent.inference.gibbs import GibbsChains
from tabular_rl.latent.inference.methods import SWEEPS_PER_PREDICTION, exact_inference
from tabular_rl.latent.inference.tempering import Ladders
from tabular_rl.latent.structure.template import Weights
from tabular_rl.latent.structure.unrolled import Unrolled

# Many quick starts find an episode's separate explanations: all miss one that draws a third of them once in 650 times.
_RUNS, _STARTING_SWEEPS, _SWEEPS_PER_RUN = 16, 10, 12
# Chains have not mixed where a probability has this standard error. One run in another mode gives 1 / _RUNS.
_LARGEST_ERROR = 0.04
# Such episodes run on until the error is this small. Each round has some ladders, their rungs, and a number of sweeps.
# Most episodes were only noisy, and plain chains settle those cheaply.
_SETTLED_ERROR, _ROUNDS = 0.025, ((32, 1, 60), (8, 8, 90), (16, 8, 360))
# A round may cost this many sweeps of the whole log, or of one with `_SMALL_LOG` steps if that is more.
_SWEEPS_PER_ROUND, _SMALL_LOG = 2000, 20_000
# Episodes are tempered in batches, whose copies have about this many steps, to bound the memory.
_STEPS_PER_BATCH = 100_000
# Enough for a chain to forget its start, unless it has several modes.
_BURN_IN_SWEEPS = 50
# The error of annealing falls in proportion to its number of steps, and its time grows with it.
_ANNEALING_STEPS = 200
# Enough for chains that start from each node's own probability to regain the dependence between nodes.
# Step factors can hold whole chains together, and then it takes a full burn-in.
_SETTLING_SWEEPS = 5


def probabilities_of_ones(
    unrolled: Unrolled, weights: Weights, offsets: Floats, method: str, rng: np.random.Generator
) -> Floats:
    """For each node. It gives a `NotMixedWarning` if even parallel tempering leaves some episode's in doubt."""
    if (exact := exact_inference(unrolled, method, SWEEPS_PER_PREDICTION)) is not None:
        return exact.expectations(weights, offsets).ones
    ones, errors = _from_separate_starts(unrolled, weights, offsets, rng)
    episode_of_node = unrolled.episode_of_node()

    def episodes_with(is_marked: Bools) -> Ints:
        return np.unique(episode_of_node[is_marked])

    doubtful = episodes_with(errors > _LARGEST_ERROR)
    for n_ladders, n_rungs, sweeps in _ROUNDS:
        copied_steps = np.cumsum(unrolled.observed.lengths[doubtful]) * n_ladders * n_rungs
        is_affordable = copied_steps * sweeps <= _SWEEPS_PER_ROUND * max(unrolled.observed.n_steps, _SMALL_LOG)
        doubtful, batch_of = doubtful[is_affordable], copied_steps[is_affordable] // _STEPS_PER_BATCH
        for batch in np.unique(batch_of):
            is_chosen = np.isin(np.arange(unrolled.observed.n_episodes), doubtful[batch_of == batch])
            part, nodes = Unrolled(unrolled.template, unrolled.observed.select(is_chosen)), is_chosen[episode_of_node]
            ladders = Ladders(part, weights, offsets[nodes], n_ladders, n_rungs, rng)
            ladders.run(sweeps // 3)  # Burn-in.
            means = ladders.run(sweeps)
            ones[nodes], errors[nodes] = means.mean(axis=0), means.std(axis=0, ddof=1) / np.sqrt(n_ladders)
        doubtful = np.intersect1d(doubtful, episodes_with(errors > _SETTLED_ERROR))

    if len(unmixed := episodes_with(errors > _LARGEST_ERROR)):
        message = (
            f"the Gibbs chains have not mixed for {len(unmixed)} of the episodes, such as that at position "
            f"{unmixed[0]}, so their probabilities are rough; method='exact' avoids sampling"
        )
        warnings.warn(message, NotMixedWarning, stacklevel=3)
    return np.asarray(np.minimum(ones, 1))


def _from_separate_starts(
    unrolled: Unrolled, weights: Weights, offsets: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each node's probability of a 1, and its standard error."""
    chains, (mean, mean_square) = GibbsChains(unrolled, rng), np.zeros((2, unrolled.n_nodes))
    for _ in range(_RUNS):
        chains.start_tempered(weights, offsets, _STARTING_SWEEPS)
        own = np.zeros(unrolled.n_nodes)
        for _ in range(_SWEEPS_PER_RUN):
            chains.sweep()
            own += chains.ones / _SWEEPS_PER_RUN
        mean += own / _RUNS
        mean_square += own**2 / _RUNS
    return mean, np.sqrt(np.maximum(mean_square - mean**2, 0) / (_RUNS - 1))


def draw_bits(unrolled: Unrolled, weights: Weights, offsets: Floats, ones: Floats, rng: np.random.Generator) -> Ints:
    """One draw of all nodes from the posterior, whose probabilities are `ones`; and a last 0 for `NO_NODE`."""
    is_independent = unrolled.template.n_bits <= 1 and not unrolled.template.n_step_bits
    if is_independent or not weights.effects.any():
        return np.append(rng.random(len(ones)) < ones, False).astype(np.int8)
    chains = GibbsChains(unrolled, rng)
    chains.start(ones)
    chains.set_weights(weights, offsets)
    for _ in range(_BURN_IN_SWEEPS if unrolled.template.prior.step_factors else _SETTLING_SWEEPS):
        chains.sweep()
    return chains.values


def log_likelihoods(
    unrolled: Unrolled, weights: Weights, method: str, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """(episodes,) the log-probability of each one's events given its first state, from below and from above.

    The two are the same if the bits can be summed out. Otherwise they come from annealed importance sampling, from
    the prior to the posterior and back, and enclose the truth on average (Grosse, Ghahramani and Adams 2015).
    """
    low, high = _joint_bounds(unrolled, weights, method, rng)
    is_start = unrolled.template.alternatives.is_start[unrolled.observed.alternative]
    if not is_start.any():
        return low, high
    starts_alone = Unrolled(unrolled.template, unrolled.observed.with_events(is_start))
    start_low, start_high = _joint_bounds(starts_alone, weights, method, rng)
    return low - start_high, high - start_low


def _joint_bounds(unrolled: Unrolled, weights: Weights, method: str, rng: np.random.Generator) -> tuple[Floats, Floats]:
    blank = unrolled.without_events(1)
    clamped = exact_inference(unrolled, method, 2 * _ANNEALING_STEPS)
    free = None if clamped is None else exact_inference(blank, "exact", 0)
    if clamped is not None and free is not None:
        log_partitions = free.expectations(weights, np.zeros(blank.n_nodes)).log_sums
        exact = clamped.expectations(weights, np.zeros(unrolled.n_nodes)).log_sums - log_partitions
        return exact, exact

    chains = GibbsChains(unrolled, rng)
    chains.start(np.full(unrolled.n_nodes, 0.5))
    chains.set_weights(weights, np.zeros(unrolled.n_nodes))
    heats = np.linspace(0, 1, _ANNEALING_STEPS) ** 2  # The distribution changes fastest near the prior.
    return _annealed(chains, heats), -_annealed(chains, heats[::-1])


def _annealed(chains: GibbsChains, heats: Floats) -> Floats:
    """Each chain's log importance weight, which estimates the log of the last normaliser over the first."""
    for _ in range(_BURN_IN_SWEEPS):
        chains.sweep(heats[0])
    log_weights = np.zeros(1)
    for heat, change in zip(heats[1:], np.diff(heats), strict=True):
        log_weights = log_weights + change * chains.event_log_likelihoods()
        chains.sweep(heat)
    return log_weights
