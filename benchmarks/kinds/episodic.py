"""Models whose episodes end, each for any number of states. `growth.py` times them."""

import numpy as np
from models import end_at, from_successors

from tabular_rl import MDP


def with_ends(successors, probabilities, rewards, is_end):
    """From (S, A, width) next states. The states that are marked as ends stay put, for nothing."""
    rewards = np.broadcast_to(rewards, successors.shape[:2]).copy()
    end_at(is_end, successors, rewards)
    return MDP(from_successors(successors, probabilities, rewards, 1.0).transitions, rewards)


def walk_or_quit(size):
    """Each step along a chain costs 1 and may stall. Quitting costs a little more than walking the rest of the way."""
    state = np.arange(size)
    walk = np.stack([np.minimum(state + 1, size - 1), state], axis=1)
    successors = np.stack([walk, np.full_like(walk, size - 1)], axis=1)
    rewards = np.stack([np.full(size, -1.0), -(size - state) / 0.9 - 0.5], axis=1)
    return with_ends(successors, np.array([0.9, 0.1]), rewards, state == size - 1)


def gamblers_ruin(size):
    """The chance of reaching the top, by stakes of 1 to 3 at nearly fair odds. Its paths lengthen with its size."""
    state = np.arange(size)
    stakes = np.minimum(np.arange(1, 4), np.minimum(state, size - 1 - state)[:, None])
    successors = state[:, None, None] + stakes[:, :, None] * np.array([1, -1])
    chances = np.array([0.5 - 1 / size, 0.5 + 1 / size])
    return with_ends(successors, chances, (successors == size - 1) @ chances, (state == 0) | (state == size - 1))


def layers(size, width=100):
    """Each action leads to three states of the next layer, for a reward of either sign."""
    rng, layer = np.random.default_rng(0), np.arange(size) // width
    successors = (layer[:, None, None] + 1) * width + rng.integers(width, size=(size, 4, 3))
    return with_ends(successors, rng.dirichlet(np.ones(3), (size, 4)), rng.normal(size=(size, 4)), layer == layer[-1])


def random_costs(size):
    """Each action leads to three random states at a cost, and one state in a hundred is an exit."""
    rng = np.random.default_rng(0)
    successors, chances = rng.integers(size, size=(size, 4, 3)), rng.dirichlet(np.ones(3), (size, 4))
    return with_ends(successors, chances, -rng.uniform(0.1, 1, (size, 4)), np.arange(size) % 100 == 0)


def random_reachability(size):
    """The chance of reaching a goal in a random graph, where one state in fifty is a goal and one in five a pit."""
    rng, state = np.random.default_rng(0), np.arange(size)
    successors, chances = rng.integers(size, size=(size, 3, 3)), rng.dirichlet(np.ones(3), (size, 3))
    is_goal = state % 50 == 1
    return with_ends(successors, chances, (is_goal[successors] * chances).sum(axis=2), is_goal | (state % 5 == 0))


def nested_loops(size):
    """Pairs of states that can swap for free, and walk to the pairs on both sides. The way out is at one end.

    Each pair is an end component, which shows only after the pair before it has been split off.
    """
    state = np.arange(size)
    swap = np.stack([state ^ 1, state ^ 1], axis=1)
    walk = np.clip(state[:, None] + [-2, 2], 0, size - 1)
    successors, chances = np.stack([swap, walk], axis=1), np.array([0.7, 0.3])
    return with_ends(successors, chances, (successors == 0) @ chances * [0, 1], state == 0)


def restarts(size):
    """A chain at a cost of 1 a step, with a slow, safe move and a quick one that risks going back to the start."""
    state = np.arange(size)
    safe = np.stack([state + 1, state], axis=1)
    quick = np.stack([state + 1, np.zeros_like(state)], axis=1)
    successors = np.minimum(np.stack([safe, quick], axis=1), size - 1)
    return with_ends(successors, np.array([[0.5, 0.5], [1 - 1 / size, 1 / size]]), -1.0, state == size - 1)


def retries(size, stage=50):
    """Stages in a row. Moves go a few states on, some for free, and one in ten may fall back to the stage's start."""
    rng, state = np.random.default_rng(0), np.arange(size)
    successors = np.minimum(state[:, None, None] + rng.integers(1, 6, (size, 2, 2)), size - 1)
    may_fail = rng.random((size, 2)) < 0.1
    successors[:, :, 1] = np.where(may_fail, (state - state % stage)[:, None], successors[:, :, 1])
    return with_ends(successors, np.array([0.7, 0.3]), -1.0 * (rng.random((size, 2)) < 0.7), state == size - 1)


def grid_moves(side, dimensions, slip):
    """The successors and chances of moves along each axis, which slip to any side. Walls keep the mover in place."""
    shape = (side,) * dimensions
    place = np.stack(np.unravel_index(np.arange(side**dimensions), shape))
    steps = np.concatenate([np.eye(dimensions, dtype=int), -np.eye(dimensions, dtype=int)])
    moves = np.stack([np.ravel_multi_index(place + step[:, None], shape, mode="clip") for step in steps], axis=1)
    chances = np.where(steps @ steps.T == 0, slip / (len(steps) - 2), (1 - slip) * np.eye(len(steps)))
    return moves[:, None].repeat(len(steps), axis=1), chances


def cube(size):
    """The cheapest way across a slippery 3-D grid with uneven costs. Its paths lengthen with its size."""
    successors, chances = grid_moves(round(size ** (1 / 3)), 3, slip=0.2)
    state = np.arange(len(successors))
    costs = np.random.default_rng(0).uniform(1, 10, (len(state), 1))
    return with_ends(successors, chances, -costs, state == state[-1])


def lake(size):
    """The chance of reaching one of a few goals on a slippery 2-D grid, where one cell in ten is a hole."""
    successors, chances = grid_moves(round(size ** (1 / 2)), 2, slip=0.2)
    draw = np.random.default_rng(0).random(len(successors))
    is_goal = draw < 0.002
    return with_ends(successors, chances, (is_goal[successors] * chances).sum(axis=2), draw < 0.1)


KINDS = {
    kind.__name__: kind
    for kind in (walk_or_quit, layers, random_costs, random_reachability, nested_loops, restarts, retries)
}
# Their paths lengthen as they grow.
LENGTHENING = {kind.__name__: kind for kind in (cube, gamblers_ruin, lake)}
