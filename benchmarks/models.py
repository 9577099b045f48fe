"""The plain arrays that every solver in the planner's benchmark starts from, and the models that tests share."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, stats


class Arrays(NamedTuple):
    transitions: object  # Sparse (S*A, S), or dense (S, A, S).
    rewards: np.ndarray  # (S, A); -inf forbids an action.
    discount: float
    objective: str = "discounted"  # Or "total", "average" or "horizon".
    steps: int = 0  # Of a horizon.


def sized(build, size, *arguments):
    """A function of `scale` that calls `build` with that multiple of `size`, but no less than 4."""
    return lambda scale=1.0: build(max(round(scale * size), 4), *arguments)


def from_successors(successors, probabilities, rewards, discount, objective="discounted", steps=0):
    """From (S, A, width) next states, and probabilities that broadcast to that shape. Forbidden rows are empty."""
    n_states, n_actions, width = successors.shape
    start = np.arange(0, successors.size + 1, width, dtype=np.int32)
    data = np.broadcast_to(probabilities, successors.shape).flatten()
    columns = successors.astype(np.int32).ravel()
    if rewards is not None:
        is_forbidden = np.repeat(np.isneginf(rewards), width)
        data[is_forbidden], columns[is_forbidden] = 0, 0
    matrix = sparse.csr_matrix((data, columns, start), shape=(n_states * n_actions, n_states))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return Arrays(matrix, rewards, discount, objective, steps)


def end_at(is_end, successors, rewards):
    """Makes those states absorbing and free, in place."""
    successors[is_end] = np.flatnonzero(is_end)[:, None, None]
    rewards[is_end] = 0.0


def as_dense(model):
    """The same model with an (S, A, S) array. Forbidden actions lead to state 0, so that every row sums to 1."""
    transitions = model.transitions.toarray().reshape(*model.rewards.shape, -1)
    transitions[np.isneginf(model.rewards), 0] = 1.0
    return model._replace(transitions=transitions)


def random(n_states, n_actions, width, discount, seed=0):
    """Each action leads to `width` states, drawn at random."""
    rng = np.random.default_rng(seed)
    successors = rng.integers(n_states, size=(n_states, n_actions, width), dtype=np.int32)
    probabilities = rng.dirichlet(np.ones(width), size=(n_states, n_actions))
    return from_successors(successors, probabilities, rng.random((n_states, n_actions)), discount)


def dense(n_states, n_actions, discount, seed=0):
    """Each action may lead to any state."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(n_states), size=(n_states, n_actions))
    return Arrays(transitions, rng.random((n_states, n_actions)), discount)


def grid(side, discount, walls=0.2, slip=0.2, pits=0.0, seed=0):
    """-1 a step until the far corner. With pits, the only reward is 1 on reaching that corner."""
    rng = np.random.default_rng(seed)
    wall = rng.random((side, side)) < walls
    wall[-3:, -3:] = False
    state = np.arange(side * side)
    row, column = np.divmod(state, side)
    moves = []
    for down, right in ((-1, 0), (0, 1), (1, 0), (0, -1)):
        target = np.clip(row + down, 0, side - 1) * side + np.clip(column + right, 0, side - 1)
        moves.append(np.where(wall.ravel()[target], state, target))
    directions = (np.arange(4)[:, None] + [0, 1, 3]) % 4  # For each action: as meant, or a slip to either side.
    successors = np.stack(moves, axis=1)[:, directions]
    probabilities = np.array([1 - slip, slip / 2, slip / 2])
    rewards = (successors == state[-1]) @ probabilities if pits else np.full((side * side, 4), -1.0)
    is_absorbing = (rng.random(side * side) < pits) | (state == state[-1])
    end_at(is_absorbing, successors, rewards)
    return from_successors(successors, probabilities, rewards, discount)


def queues(size, discount, arrival=0.3, rates=(0.2, 0.3, 0.35, 0.4), second_rate=0.3):
    """Two queues in tandem. The action is the first one's service rate, which costs more the higher it is."""
    state, rates = np.arange(size * size), np.array(rates)
    first, second = np.divmod(state, size)
    arrive = np.where(first < size - 1, state + size, state)
    advance = np.where((first > 0) & (second < size - 1), state - size + 1, state)
    leave = np.where(second > 0, state - 1, state)
    successors = np.stack([arrive, advance, leave, state], axis=1)[:, None].repeat(len(rates), axis=1)
    idle = np.maximum(1 - arrival - second_rate - rates, 0).round(12)
    probabilities = np.stack(np.broadcast_arrays(arrival, rates, second_rate, idle), axis=1)
    waiting_cost = (first + 2.0 * second)[:, None] / 10
    service_cost = 10 * rates**2
    rewards = -waiting_cost - service_cost
    return from_successors(successors, probabilities, rewards, discount)


def inventory(levels, orders, discount, mean_demand=15.0, max_demand=40):
    """Lost sales under Poisson demand, with a fixed cost for each order."""
    demand = np.arange(max_demand)
    probabilities = stats.poisson.pmf(demand, mean_demand)
    probabilities /= probabilities.sum()
    order = np.arange(orders)
    stock = np.minimum(np.arange(levels)[:, None] + order, levels - 1)
    left = np.maximum(stock[:, :, None] - demand, 0)
    sold = stock[:, :, None] - left
    price, holding_cost, unit_cost, order_cost = 5, 0.05, 2, 10
    rewards = price * sold @ probabilities - holding_cost * stock - unit_cost * order - order_cost * (order > 0)
    return from_successors(left, probabilities, rewards, discount)


def replacement(ages, discount):
    """A machine wears by 0 to 2 levels a step, and can be kept, repaired or replaced."""
    age = np.arange(ages)
    age_after_action = np.stack([age, age // 2, np.zeros_like(age)], axis=1)
    successors = np.minimum(age_after_action[:, :, None] + np.arange(3), ages - 1)
    running_cost = 10 * age_after_action / ages
    action_cost = np.array([0.0, 150.0, 400.0])
    rewards = -running_cost - action_cost
    return from_successors(successors, np.array([0.5, 0.4, 0.1]), rewards, discount)


def clusters(n_clusters, size, discount, leak=1e-3, seed=0):
    """Well-mixed clusters with rare moves between them."""
    rng = np.random.default_rng(seed)
    n_states = n_clusters * size
    cluster = np.arange(n_states) // size
    successors = cluster[:, None, None] * size + rng.integers(size, size=(n_states, 4, 5))
    successors[:, :, 0] = rng.integers(n_states, size=(n_states, 4))  # The rare move, which may go anywhere.
    rewards = rng.random((n_states, 4)) + rng.random(n_clusters)[cluster, None]
    return from_successors(successors, np.array([leak, *[(1 - leak) / 4] * 4]), rewards, discount)


def shuffled(model, seed=0):
    """The same model with its states renumbered at random."""
    n_states, n_actions = model.rewards.shape
    order = np.random.default_rng(seed).permutation(n_states)
    rows = (order[:, None] * n_actions + np.arange(n_actions)).ravel()
    matrix = model.transitions[rows][:, order]
    matrix.sort_indices()
    return model._replace(transitions=matrix, rewards=model.rewards[order])


MAIN = {
    "random 100,000 x 4, 10 successors": lambda: random(100_000, 4, 10, 0.99),
    "random 50,000 x 4, 2 successors": lambda: random(50_000, 4, 2, 0.999),
    "slippery grid 200 x 200": lambda: grid(200, 0.999),
    "tandem queues 200 x 200": lambda: queues(200, 0.999),
    "inventory 2,000 x 60": lambda: inventory(2000, 60, 0.995),
    "dense 1,000 x 20": lambda: dense(1000, 20, 0.99),
    "random 200 x 4, 5 successors": lambda: random(200, 4, 5, 0.99),
}
OTHERS = {
    "random 20,000 x 10, 4 successors": lambda: random(20_000, 10, 4, 0.95, seed=7),
    "random 300,000 x 2, 3 successors": lambda: random(300_000, 2, 3, 0.995, seed=8),
    "deterministic 30,000 x 3": lambda: random(30_000, 3, 1, 0.99, seed=9),
    "shuffled grid 150 x 150": lambda: shuffled(grid(150, 0.995, walls=0.3, slip=0.3, seed=3)),
    "lake with pits 120 x 120": lambda: grid(120, 0.99, walls=0.0, slip=2 / 3, pits=0.05, seed=4),
    "shuffled queues 120 x 120": lambda: shuffled(queues(120, 0.9995, 0.25, (0.1, 0.3, 0.45), 0.28)),
    "shuffled inventory 800 x 100": lambda: shuffled(inventory(800, 100, 0.99, 8.0, 25)),
    "replacement 20,000 x 3": lambda: replacement(20_000, 0.999),
    "clusters 40 x 100": lambda: clusters(40, 100, 0.999),
    "dense 300 x 50": lambda: dense(300, 50, 0.9, seed=5),
    "random 5,000 x 30, 20 successors": lambda: random(5000, 30, 20, 0.98, seed=21),
    "shuffled open grid 110 x 110": lambda: shuffled(grid(110, 0.998, walls=0.05, slip=0.1, seed=22), 1),
    "shuffled lake 90 x 90": lambda: shuffled(grid(90, 0.997, walls=0.1, slip=0.4, pits=0.02, seed=23), 2),
    "queues 70 x 70, light traffic": lambda: queues(70, 0.99, 0.15, (0.1, 0.2, 0.3, 0.4, 0.5), 0.35),
    "inventory 6,000 x 15": lambda: inventory(6000, 15, 0.999, 5.0, 20),
    "shuffled replacement 8,000 x 3": lambda: shuffled(replacement(8000, 0.995), 3),
}
# The solver's heuristics were chosen with the two sets above in view, and never with these.
HELD_OUT = {
    "random 40,000 x 6, 3 successors": lambda: random(40_000, 6, 3, 0.997, seed=31),
    "shuffled grid 170 x 170, very slippery": lambda: shuffled(grid(170, 0.9985, walls=0.15, slip=0.5, seed=32), 4),
    "shuffled queues 90 x 90": lambda: shuffled(queues(90, 0.998, 0.2, (0.15, 0.25, 0.4), 0.3), 5),
    "shuffled inventory 3,000 x 30": lambda: shuffled(inventory(3000, 30, 0.998, 10.0, 30), 6),
    "replacement 60,000 x 3": lambda: replacement(60_000, 0.9995),
}
