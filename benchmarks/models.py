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
    terminal_values: np.ndarray | None = None  # After its last step.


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
