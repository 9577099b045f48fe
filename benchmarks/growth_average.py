"""How the time of `Average()` grows with the number of states, on models of several kinds.

python benchmarks/growth_average.py [--sizes 2000 20000 200000] [--tol 1e-6] [kind ...]

Each cell gives the processor time of `solve` and of `evaluate`, in milliseconds, and the number of policies evaluated.
"""

import argparse
import math
import time

import models
import numpy as np
from timing import print_row

from tabular_rl import MDP, Average, evaluate, solve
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
    for kind in (
        *(queue, admission, tandem, repair, replacement, inventory),
        *(river, ruin, odds, garnet, periodic, multichain, acyclic),
    )
}


def measured(mdp, tol):
    began = time.process_time()
    best = solve(mdp, Average(), tol=tol)
    solved = time.process_time()
    evaluate(mdp, best.policy, Average(), tol=tol)
    return f"{1000 * (solved - began):,.0f}, {1000 * (time.process_time() - solved):,.0f} ({best.iterations})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="kind", help=", ".join(KINDS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[2000, 20_000, 200_000])
    parser.add_argument("--tol", type=float)
    options = parser.parse_args()
    print_row("Kind", *(f"{size:,} states" for size in options.sizes))
    for name in options.kinds:
        measured(KINDS[name](1000), options.tol)  # Compiles the kernels.
        print_row(name, *(measured(KINDS[name](size), options.tol) for size in options.sizes))


if __name__ == "__main__":
    main()
