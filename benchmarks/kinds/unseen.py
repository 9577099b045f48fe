"""The kinds that the planner is never tuned on. Grids are finer than in the sources, so that solves can be timed."""

import numpy as np
from models import Arrays, as_dense, end_at, from_successors, sized
from scipy import sparse, stats


def career_choice(levels):
    """Stay put, draw a new job, or draw a new career and job (Neal 1999, as in QuantEcon's lecture)."""
    n_states, worth = levels**2, np.linspace(0, 5, levels)
    career, job = np.divmod(np.arange(n_states), levels)
    stay = sparse.eye(n_states)
    new_job = sparse.kron(sparse.eye(levels), np.full((levels, levels), 1 / levels))
    new_life = sparse.csr_matrix(np.full((n_states, n_states), 1 / n_states))
    by_action = sparse.vstack([stay, new_job, new_life], format="csr")
    state_first = np.arange(3 * n_states).reshape(3, -1).T.ravel()
    wages = [worth[career] + worth[job], worth[career] + worth.mean(), np.full(n_states, 2 * worth.mean())]
    return Arrays(by_action[state_first], np.stack(wages, axis=1), 0.95)


def reservoir(capacity):
    """Water is released for crops or kept for recreation, and rain refills it (the same chapter), as a dense array."""
    unit = 30 / capacity  # The book's reservoir holds 30 units.
    level, released = np.ogrid[: capacity + 1, : capacity + 1]
    kept = np.maximum(level - released, 0)
    rewards = np.where(released <= level, 14 * (unit * released) ** 0.8 + 10 * (unit * kept) ** 0.4, -np.inf)
    rain = np.rint(np.arange(5) / unit).astype(int)
    successors = np.minimum(kept[:, :, None] + rain, capacity)
    return as_dense(from_successors(successors, np.array([0.1, 0.2, 0.4, 0.2, 0.1]), rewards, 0.9))


def investment(levels, n_shocks=25, persistence=0.9):
    """A monopolist adjusts output at a cost, under shocks to demand (Sargent and Stachurski, Dynamic Programming)."""
    outputs = np.linspace(0, 20, levels)
    shocks = np.linspace(-3, 3, n_shocks) / np.sqrt(1 - persistence**2)
    edges = (shocks[1:] + shocks[:-1]) / 2  # Tauchen's method.
    shock_chain = np.diff(stats.norm.cdf(edges - persistence * shocks[:, None]), prepend=0, append=1)
    level, shock = np.divmod(np.arange(levels * n_shocks), n_shocks)
    profit = (10 - outputs[level] + shocks[shock] - 1) * outputs[level]
    rewards = profit[:, None] - 25 * (outputs - outputs[level, None]) ** 2
    successors = np.broadcast_to(np.arange(len(level)).reshape(levels, n_shocks), (len(level), levels, n_shocks))
    return from_successors(successors, shock_chain[shock, None], rewards, 1 / 1.04)


def platelets(most_ordered):
    """A blood bank with demand by weekday, whose units arrive with 1 to 3 days to live (Mirjalili 2022; mdpax)."""
    n = most_ordered + 1
    units = np.indices((n, n, n)).reshape(3, -1)  # By days to live, oldest first.
    arrivals = units[:, units.sum(axis=0) < n]
    order, odds = arrivals.sum(axis=0), np.exp([0.0, 1.0, 0.5])
    chances = np.tile(stats.multinomial.pmf(arrivals.T, order, odds / odds.sum()), n * n)
    overnight = units[:, units[2] == 0, None]
    on_shelf = np.ravel_multi_index(tuple(overnight + arrivals[:, None]), (n, n, n), mode="clip")
    rows = np.arange(n * n)[:, None] * n + order
    delivery = sparse.csr_matrix((chances, (rows.ravel(), on_shelf.ravel())), shape=(n**3, n**3))

    demand = np.arange(21)
    left = np.clip(units.cumsum(axis=0)[:, :, None] - demand, 0, units[:, :, None])
    costs = 20 * np.maximum(demand - units.sum(axis=0)[:, None], 0) + 5 * left[0] + left.sum(axis=0)
    successes, means = [3.5, 11.0, 7.2, 11.1, 5.9, 5.5, 2.2], [5.7, 6.9, 6.5, 6.2, 5.8, 3.3, 3.4]
    days, rewards = [], []
    for day, (r, mean) in enumerate(zip(successes, means, strict=True)):
        probabilities = np.diff(stats.nbinom.cdf(demand[:-1], r, r / (r + mean)), prepend=0, append=1)
        tomorrow = ((day + 1) % 7 * n + left[1]) * n + left[2]
        entries = np.tile(probabilities, n**3), (np.arange(n**3).repeat(len(demand)), tomorrow.ravel())
        days.append(delivery @ sparse.csr_matrix(entries, shape=(n**3, 7 * n * n)))
        rewards.append(-(delivery @ (costs @ probabilities)).reshape(-1, n) - 10 * (np.arange(n) > 0))
    return Arrays(sparse.vstack(days, format="csr").sorted_indices(), np.vstack(rewards), 0.95)


def car_rental(most_cars, most_moved=5):
    """Jack moves cars overnight between two sites (Sutton and Barto 2018, example 4.2), as a dense array."""
    cars = np.arange(most_cars + 1)

    def capped_poisson(mean, cap):
        """The distribution over `cars` of a Poisson count that stops at `cap`."""
        return np.where(cars < cap, stats.poisson.pmf(cars, mean), (cars == cap) * stats.poisson.sf(cap - 1, mean))

    def site(requests, returns):
        """From the morning's cars: the distribution of the evening's, and the expected rentals."""
        rented = np.array([capped_poisson(requests, morning) for morning in cars])
        unrented = np.array([np.roll(rented[morning, ::-1], morning + 1) for morning in cars])
        returned = np.array([np.roll(capped_poisson(returns, most_cars - left), left) for left in cars])
        return unrented @ returned, rented @ cars

    busier = most_cars / 20  # The book's sites hold 20 cars.
    (chain_1, rentals_1), (chain_2, rentals_2) = site(3 * busier, 3 * busier), site(4 * busier, 2 * busier)
    moved = np.arange(-most_moved, most_moved + 1)
    first, second = np.indices((len(cars), len(cars))).reshape(2, -1, 1)
    is_allowed = (moved <= first) & (-moved <= second)
    first, second = np.clip(first - moved, 0, most_cars), np.clip(second + moved, 0, most_cars)
    rewards = np.where(is_allowed, 10 * (rentals_1[first] + rentals_2[second]) - 2 * np.abs(moved), -np.inf)
    transitions = chain_1[first][:, :, :, None] * chain_2[second][:, :, None, :]
    return Arrays(transitions.reshape(*rewards.shape, -1), rewards, 0.9)


def resource_gathering(wanted, attack=0.1):
    """Fetch gold and gems past two enemies (Barrett and Narayanan 2008), up to a quota of each, as in Storm."""
    shape = (wanted + 1, wanted + 1, 2, 2, 25)
    gold_due, gems_due, has_gold, has_gem, cell = np.indices(shape).reshape(5, -1, 1)
    home, gold, gem, enemies = 22, 2, 9, [3, 7]
    cell = np.ravel_multi_index((cell // 5 + [-1, 0, 1, 0], cell % 5 + [0, 1, 0, -1]), (5, 5), mode="clip")
    is_away = cell != home
    gold_paid, gem_paid = has_gold * ~is_away * (gold_due > 0), has_gem * ~is_away * (gems_due > 0)
    carried = (has_gold | (cell == gold)) * is_away, (has_gem | (cell == gem)) * is_away
    moved = np.ravel_multi_index((gold_due - gold_paid, gems_due - gem_paid, *carried, cell), shape)
    robbed = np.ravel_multi_index((gold_due, gems_due, 0, 0, home), shape)
    successors = np.stack([moved, np.where(np.isin(cell, enemies), robbed, moved)], axis=2)
    rewards = 1.0 * (gold_paid + gem_paid)
    end_at((gold_due + gems_due).ravel() == 0, successors, rewards)
    return from_successors(successors, np.array([1 - attack, attack]), rewards, 0.99)


def consensus(barrier, processes=4):
    """The fewest steps in which a shared coin can be agreed (Aspnes and Herlihy 1990; PRISM's consensus).

    Each process flips a coin, moves a shared counter by it, and stops if it then reads a count at the barrier.
    """
    flip, write_tails, write_heads, read, done = range(5)
    reach = barrier + processes
    place = 5 ** np.arange(processes)  # A state has a digit for each process, below the counter.
    state = np.arange((2 * reach + 1) * 5**processes)[:, None]
    counter, phase = state // 5**processes - reach, state // place % 5
    next_counter = np.clip(counter + (phase == write_heads) - (phase == write_tails), -reach, reach)
    after_reading = np.where(np.abs(counter) >= barrier, done, flip)
    next_phase = np.select([phase == flip, phase == read], [write_tails, after_reading], read)
    tails = state + (next_counter - counter) * 5**processes + (next_phase - phase) * place
    successors = np.stack([tails, tails + (phase == flip) * place], axis=2)
    rewards = np.where(phase == done, -np.inf, -1.0)
    end_at((phase == done).all(axis=1), successors, rewards)
    return from_successors(successors, 0.5, rewards, 1.0, "total")


def shared_channel(stations, load=0.35, n_rates=20):
    """Slotted ALOHA, where the backlog decides how eagerly to retransmit (after Lam and Kleinrock 1975)."""
    backlog = np.arange(stations + 1)[:, None, None]
    retry = np.geomspace(1 / stations, 0.5, n_rates)[:, None]
    new = np.arange(12)  # More new packets than that in a slot are too rare to matter.
    arrivals = stats.binom.pmf(new, stations - backlog, load / stations)
    arrivals /= arrivals.sum(axis=2, keepdims=True)
    succeeds = stats.binom.pmf(1 - new, backlog, retry)  # Exactly one packet is sent in all.
    probabilities = np.concatenate([arrivals * succeeds, arrivals * (1 - succeeds)], axis=2)
    successors = np.broadcast_to(np.clip(backlog + np.r_[new - 1, new], 0, stations), probabilities.shape)
    rewards = -1.0 * backlog[:, 0].repeat(n_rates, axis=1)
    return from_successors(successors, probabilities, rewards, 1.0, "average")


def pendulum(side, period=0.05):
    """Swing a weak pendulum upright (Gymnasium's Pendulum), interpolated between the four nearest cells."""
    row, column = np.indices((side, side)).reshape(2, -1, 1, 1)
    angle, speed = 2 * np.pi * row / side - np.pi, 16 * column / (side - 1) - 8
    torque = np.linspace(-2, 2, 5)[:, None]
    next_speed = np.clip(speed + period * (15 * np.sin(angle) + 3 * torque), -8, 8)
    next_row, row_share = np.divmod(row + period * next_speed * side / (2 * np.pi), 1)
    next_column, column_share = np.divmod((next_speed + 8) / 16 * (side - 1), 1)
    down, right = np.indices((2, 2)).reshape(2, 4)
    corners = next_row.astype(int) + down, next_column.astype(int) + right
    successors = np.ravel_multi_index(corners, (side, side), mode=("wrap", "clip"))
    probabilities = np.where(down, row_share, 1 - row_share) * np.where(right, column_share, 1 - column_share)
    rewards = -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2)[:, :, 0]
    return from_successors(successors, probabilities, rewards, 0.99)


def maintenance(ages):
    """Keep, service or replace an asset (after Miranda and Fackler 2002, chapter 7), as a dense array."""
    period = 5 / ages  # The book's asset lasts five years.
    age, services = np.tril_indices(ages)

    def number(age, services):
        return age * (age + 1) // 2 + services

    def profit(age, services):
        years = period * age
        return period * (1 - period * (age - services) / 5) * (50 - 2.5 * years - 2.5 * years**2)

    successors = np.stack([number(age + 1, services), number(age + 1, services + 1), 0 * age], axis=1)
    kept, serviced = profit(age, services), profit(age, services + 1) - 10 * period
    rewards = np.stack([kept, serviced, np.full(len(age), profit(0, 0) - 75)], axis=1)
    rewards[age == ages - 1, :2] = -np.inf
    return as_dense(from_successors(successors[:, :, None], 1.0, rewards, 0.9**period))


def bayesian_bandit(pulls):
    """Two Bernoulli arms with uniform priors (after Bellman 1956). Beliefs stop changing after so many pulls."""
    shape = (pulls + 1,) * 4
    counts = np.indices(shape, dtype=np.int16).reshape(4, -1)  # Wins and losses of one arm, then of the other.
    cells = np.flatnonzero(counts.sum(axis=0) <= pulls)
    counts = counts[:, cells].T.reshape(-1, 2, 2)
    is_learning = counts.sum(axis=(1, 2), keepdims=True) < pulls
    strides = (pulls + 1) ** np.array([[3, 2], [1, 0]])
    successors = np.searchsorted(cells, cells[:, None, None] + is_learning * strides)
    probabilities = (counts + 1) / (counts.sum(axis=2, keepdims=True) + 2)
    return from_successors(successors, probabilities, probabilities[:, :, 0].copy(), 0.95)


def epidemic(people, reproduction=2.5):
    """How far to cut contacts in a stochastic SIR epidemic (Kermack and McKendrick's model), event by event."""
    shape = (people + 1, people + 1)
    susceptible, infected = np.indices(shape).reshape(2, -1, 1)
    cells = np.flatnonzero(susceptible + infected <= people)
    susceptible, infected = susceptible[cells], infected[cells]
    cut = np.linspace(0, 0.8, 5)
    infection_rate = reproduction * (1 - cut) * susceptible / people  # For each case, which recovers at rate 1.
    spread = np.where(susceptible > 0, cells[:, None] - people, cells[:, None])
    successors = np.searchsorted(cells, np.stack([spread, cells[:, None] - 1], axis=2)).repeat(len(cut), axis=1)
    probabilities = np.stack([infection_rate, np.ones_like(infection_rate)], axis=2) / (1 + infection_rate[:, :, None])
    duration = 1 / (np.maximum(infected, 1) * (1 + infection_rate))
    rewards = -duration * (infected + 0.1 * people * cut**2)
    end_at(infected.ravel() == 0, successors, rewards)
    return from_successors(successors, probabilities, rewards, 1.0, "total")


KINDS = {
    "career choice": sized(career_choice, 45),
    "reservoir, dense with zeros": sized(reservoir, 240),
    "investment": sized(investment, 100),
    "platelets": sized(platelets, 15),
    "car rental, dense": sized(car_rental, 30),
    "resource gathering": sized(resource_gathering, 30),
    "consensus, total": sized(consensus, 16),
    "shared channel, average": sized(shared_channel, 500),
    "pendulum": sized(pendulum, 150),
    "maintenance, dense with zeros": sized(maintenance, 60),
    "Bayesian bandit": sized(bayesian_bandit, 45),
    "epidemic, total": sized(epidemic, 500),
}
