"""Logs with several hidden bits, and the posterior of one who knows the true model. It is plain NumPy."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax

from tabular_rl import Rollouts


class Planted(NamedTuple):
    """A log, with the true bits and their true posterior, as dicts by "episode" and "step"."""

    rollouts: Rollouts
    bits: dict
    posterior: dict


def additive(seed, shares=(0.5, 0.4, 0.3), rates=(), *, size=(10, 3), spread=0.7, episodes=3000, length=30, width=None):
    """Each bit adds normal effects to the logits of every pair's next states.

    `shares` are those of the episode bits, and `rates` has a pair of switching rates for each step bit.
    """
    rng, (n_states, n_actions) = np.random.default_rng(seed), size
    n_bits = len(shares) + len(rates)
    settings = np.array(list(itertools.product((0, 1), repeat=n_bits))).reshape(2**n_bits, n_bits)
    base = rng.normal(size=(n_states, n_actions, n_states))
    base[rng.random(base.shape).argsort(axis=2) >= (width or n_states)] = -np.inf
    effects = rng.normal(size=(*base.shape, n_bits)) * spread
    tables = softmax(base[..., None] + effects @ settings.T, axis=2)

    first = np.array([*shares, *(rise / (rise + fall) for rise, fall in rates)])
    rise, fall = np.array([(0, 0)] * len(shares) + list(rates)).reshape(-1, 2).T
    bits, states = np.empty((episodes, length, n_bits), dtype=int), np.empty((episodes, length + 1), dtype=int)
    actions, states[:, 0] = rng.integers(n_actions, size=(episodes, length)), rng.integers(n_states, size=episodes)
    for time in range(length):
        bits[:, time] = rng.random((episodes, n_bits)) < (
            np.where(bits[:, time - 1], 1 - fall, rise) if time else first
        )
        rows = tables[states[:, time], actions[:, time], :, bits[:, time] @ 2 ** np.arange(n_bits)[::-1]]
        states[:, time + 1] = (rows.cumsum(axis=1) > rng.random((episodes, 1))).argmax(axis=1)

    moves = np.ones((1, 1))
    for up, down in zip(rise, fall, strict=True):
        moves = np.kron(moves, [[1 - up, up], [down, 1 - down]])
    chances = tables[states[:, :-1], actions, states[:, 1:]]
    ones = _smoothed(np.where(settings, first, 1 - first).prod(axis=1), moves, chances) @ settings

    def by_kind(values):
        return {
            "episode": values[:, 0, : len(shares)],
            "step": values[..., len(shares) :].reshape(episodes * length, -1),
        }

    rewards = rng.random(size)[states[:, :-1], actions]
    return Planted(_rollouts(states, actions, rewards, n_states, n_actions), by_kind(bits), by_kind(ones))


def many_causes(seed, count, **options):
    """The log of `planted_causes`."""
    return planted_causes(seed, count, **options)[0]


def planted_causes(seed, count, *, share=0.5, size=(10, 3), episodes=1000, length=100):
    """As `additive`, for more episode bits than a posterior can be summed over. Returns the log and the true bits."""
    rng, (n_states, n_actions) = np.random.default_rng(seed), size
    bits = (rng.random((episodes, count)) < share).astype(int)
    logits = np.tensordot(bits - share, 0.7 * rng.normal(size=(count, *size, n_states)), 1)
    cumulative, states = softmax(logits, axis=3).cumsum(axis=3), np.zeros((episodes, length + 1), dtype=int)
    actions = rng.integers(n_actions, size=(episodes, length))
    for time in range(length):
        rows = cumulative[np.arange(episodes), states[:, time], actions[:, time]]
        states[:, time + 1] = (rows > rng.random((episodes, 1))).argmax(axis=1)
    return _rollouts(states, actions, np.zeros(actions.shape), n_states, n_actions), bits


def _smoothed(first, moves, chances):
    """Forward-backward on (episodes, steps, joint states) likelihoods."""
    filtered, later = np.empty_like(chances), np.ones_like(chances)
    for time in range(chances.shape[1]):
        joint = chances[:, time] * (filtered[:, time - 1] @ moves if time else first)
        filtered[:, time] = joint / joint.sum(axis=1, keepdims=True)
    for time in reversed(range(1, chances.shape[1])):
        message = (chances[:, time] * later[:, time]) @ moves.T
        later[:, time - 1] = message / message.sum(axis=1, keepdims=True)
    return filtered * later / (filtered * later).sum(axis=2, keepdims=True)


def _rollouts(states, actions, rewards, n_states, n_actions, **extras):
    episode = np.arange(len(actions)).repeat(actions.shape[1])
    columns = (states[:, :-1], actions, rewards, states[:, 1:])
    extras = {name: column.ravel() for name, column in extras.items()}
    return Rollouts(episode, *(each.ravel() for each in columns), n_states=n_states, n_actions=n_actions, extras=extras)


def torus(rows, columns):
    """(cells, 4) each cell's neighbours."""
    cells = np.arange(rows * columns).reshape(rows, columns)
    return np.column_stack([np.roll(cells, shift, axis).ravel() for axis in (0, 1) for shift in (1, -1)])


def random_graph(seed, count, degree):
    """(count, degree) neighbours, from `degree / 2` random cycles. Such a graph has no small cuts."""
    rng, columns = np.random.default_rng(seed), []
    for _ in range(degree // 2):
        order = rng.permutation(count)
        columns += [np.roll(order, shift)[order.argsort()] for shift in (1, -1)]
    return np.column_stack(columns)


def pairs_of(neighbours):
    return [(cell, other) for cell, row in enumerate(neighbours.tolist()) for other in row if cell < other]


def _ising(rng, neighbours, coupling, log_odds, sweeps):
    """A plain Gibbs sampler. Returns the last (episodes, bits) draw, and the mean of the later probabilities."""
    near = [sorted(set(row)) for row in neighbours.tolist()]
    spins, mean = rng.choice([-1.0, 1.0], log_odds.T.shape), np.zeros(log_odds.T.shape)
    for sweep in range(sweeps):
        for cell, (own, draws) in enumerate(zip(log_odds.T, rng.random(spins.shape), strict=True)):
            chance = expit(own + 2 * coupling * spins[near[cell]].sum(axis=0))
            spins[cell] = np.where(draws < chance, 1.0, -1.0)
            mean[cell] += chance * (sweep >= sweeps // 4)
    return (spins.T > 0).astype(int), mean.T / (sweeps - sweeps // 4)


def icy(seed, neighbours, coupling, *, bias=0.0, slips=(0.1, 0.6), episodes=500, length=400, sweeps=300):
    """A random walk on a graph whose cells are icy or dry, as an Ising model draws them. A slip stays in place.

    The extra column "slipped" is the event. Also returns the posterior of one who ignores the coupling.
    """
    rng, (count, degree) = np.random.default_rng(seed), neighbours.shape
    biases = np.full((episodes, count), bias)
    ice, every = _ising(rng, neighbours, coupling, biases, sweeps)[0], np.arange(episodes)
    states, slipped = np.empty((episodes, length + 1), dtype=int), np.empty((episodes, length), dtype=bool)
    actions, states[:, 0] = rng.integers(degree, size=(episodes, length)), rng.integers(count, size=episodes)
    evidence, (dry, wet) = np.zeros((episodes, count)), slips
    for time in range(length):
        here = states[:, time]
        slipped[:, time] = rng.random(episodes) < np.where(ice[every, here], wet, dry)
        states[:, time + 1] = np.where(slipped[:, time], here, neighbours[here, actions[:, time]])
        evidence[every, here] += np.where(slipped[:, time], np.log(wet / dry), np.log((1 - wet) / (1 - dry)))
    rollouts = _rollouts(states, actions, -np.ones(actions.shape), count, degree, slipped=slipped)
    posterior = _ising(rng, neighbours, coupling, biases + evidence, sweeps)[1]
    uncoupled = expit(evidence + np.log(ice.mean() / (1 - ice.mean())))
    return Planted(rollouts, {"episode": ice}, {"episode": posterior}), uncoupled


def matched(ones, bits):
    """The columns of `ones`, reordered and turned over to agree best with the true bits."""
    agreement = (2 * bits - 1).T @ np.sign(ones - 0.5)
    order = linear_sum_assignment(np.abs(agreement), maximize=True)[1]
    return np.where(agreement[np.arange(len(order)), order] < 0, 1 - ones[:, order], ones[:, order])


def accuracy(ones, bits):
    return float(np.mean((ones > 0.5) == bits))


def calibration_error(ones, bits):
    """How much surer the probabilities are than they are right, on average."""
    return float(np.maximum(ones, 1 - ones).mean()) - accuracy(ones, bits)
