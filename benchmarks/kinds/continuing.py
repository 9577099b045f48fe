"""Models that go on for ever, each for any number of states. `growth.py` times them."""

import math

import models
import numpy as np

from tabular_rl import MDP
from tabular_rl.envs import catalogue


def from_arrays(arrays, **options):
    return MDP(arrays.transitions, arrays.rewards, **options)


def walk(size, moves, probabilities, rewards, **options):
    """Action `a` takes one of the `moves` along a line, with `probabilities[a]`."""
    reached = np.clip(np.arange(size)[:, None, None] + moves, 0, size - 1).repeat(len(probabilities), axis=1)
    return from_arrays(models.from_successors(reached, np.array(probabilities), rewards, None), **options)


def queue(size):
    """One queue. Each customer costs while it waits, and a faster server costs more."""
    rates = np.array([0.2, 0.35, 0.45, 0.6])
    rewards = -0.1 * np.arange(size)[:, None] - 20 * rates**2
    return walk(size, [-1, 0, 1], [(rate, 0.7 - rate, 0.3) for rate in rates], rewards)


def admission(size):
    """An overloaded queue that is paid for each customer whom it lets in."""
    rewards = -np.arange(size)[:, None] / size + [0.0, 0.55 * 5]
    return walk(size, [-1, 0, 1], [(0.45, 0.55, 0.0), (0.45, 0.0, 0.55)], rewards)


def tandem(size):
    return from_arrays(models.queues(math.isqrt(size), None))


def repair(size):
    """The state counts broken machines. Each crew that is called in costs, and so does each broken machine."""
    broken, crews = np.arange(size)[:, None] / size, np.arange(1, 5)
    fails, mended = np.broadcast_arrays(0.3 * (1 - broken), 0.15 * crews * np.minimum(1, 10 * broken))
    reached = np.clip(np.arange(size)[:, None, None] + [-1, 0, 1], 0, size - 1).repeat(len(crews), axis=1)
    probabilities = np.stack([mended, 1 - mended - fails, fails], axis=2)
    return from_arrays(models.from_successors(reached, probabilities, -10 * broken - 0.5 * crews, None))


def replacement(size):
    return from_arrays(models.replacement(size, None))


def inventory(size):
    return from_arrays(models.inventory(size, 8, None, mean_demand=3.0, max_demand=8))


def river(size):
    return catalogue.river_swim(size)


def ruin(size):
    """A gambler bets 1 or 2 at poor odds, until ruin or a fortune that pays 1 at every step."""
    capital = np.arange(size)[:, None, None]
    reached = np.clip(capital + np.array([[-1, 1], [-2, 2]]), 0, size - 1)
    reached = np.where((capital == 0) | (capital == size - 1), capital, reached)
    rewards = (capital[:, 0] == size - 1) * np.ones(2)
    return from_arrays(models.from_successors(reached, np.array([0.51, 0.49]), rewards, None))


def odds(size):
    """The same game with bets of 1, where good odds can be bought."""
    capital = np.arange(size)[:, None, None]
    is_over = (capital == 0) | (capital == size - 1)
    reached = np.where(is_over, capital, capital + np.array([[-1, 1], [-1, 1]]))
    rewards = np.where(is_over[:, 0], capital[:, 0] / (size - 1), [0.0, -0.1])
    return from_arrays(models.from_successors(reached, np.array([[0.6, 0.4], [0.45, 0.55]]), rewards, None))


def garnet(size):
    return catalogue.garnet(size, 4, 3)


def periodic(size):
    """Random moves from each of four seasons to the next."""
    rng, width = np.random.default_rng(0), size // 4
    next_season = (np.arange(4 * width) // width + 1) % 4
    reached = next_season[:, None, None] * width + rng.integers(width, size=(4 * width, 4, 3))
    probabilities = rng.dirichlet(np.ones(3), size=(4 * width, 4))
    return from_arrays(models.from_successors(reached, probabilities, rng.random((4 * width, 4)), None))


def multichain(size):
    """Nine closed regions with different gains, and a tenth whose random moves lead anywhere."""
    rng, width = np.random.default_rng(0), size // 10
    region = np.arange(10 * width)[:, None, None] // width
    anywhere = rng.integers(10 * width, size=(10 * width, 4, 3))
    reached = np.where(region == 0, anywhere, region * width + anywhere % width)
    probabilities = rng.dirichlet(np.ones(3), size=(10 * width, 4))
    rewards = rng.random((10 * width, 4)) + region[:, 0] / 10
    return from_arrays(models.from_successors(reached, probabilities, rewards, None))


def acyclic(size):
    """Walk on, or quit for a prize and stay in the last state."""
    state = np.arange(size)
    reached = np.stack([np.minimum(state + 1, size - 1), np.full(size, size - 1)], axis=1)[:, :, None]
    rewards = np.stack([np.full(size, -0.5 / size), state / size], axis=1) * (state < size - 1)[:, None]
    return from_arrays(models.from_successors(reached, 1.0, rewards, None))


KINDS = {
    kind.__name__: kind
    for kind in (queue, admission, repair, replacement, inventory, river, odds, garnet, periodic, multichain, acyclic)
}
# Their paths lengthen as they grow.
LENGTHENING = {kind.__name__: kind for kind in (tandem, ruin)}
