"""Start-up times, the largest model, and how each public function's time grows with its input.

python benchmarks/scaling.py [startup] [large] [growth]
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import gymnasium as gym
import models
import numpy as np
from timing import best_seconds, peak_megabytes, print_row, run_parts, seconds

import tabular_rl as rl
from tabular_rl import planning
from tabular_rl.agents import make_agent
from tabular_rl.envs import catalogue, from_gymnasium
from tabular_rl.factor_graph import FactorGraph
from tabular_rl.latent import LabelModel


def python(*arguments, **environment):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=os.environ | environment)


def command(*arguments, **environment):
    """Runs `tabular-rl`."""
    python("-m", "tabular_rl", *arguments, **environment)


def startup():
    """The time of a whole process, with numba's cache and without."""
    calls = {
        "`import gymnasium`": partial(python, "-c", "import gymnasium"),
        "`import tabular_rl`": partial(python, "-c", "import tabular_rl"),
        "`tabular-rl --help`": partial(command, "--help"),
        "`tabular-rl list`": partial(command, "list"),
        "`tabular-rl solve FrozenLake-v1`": partial(command, "solve", "FrozenLake-v1"),
    }
    for title, call in calls.items():
        print_row(title, f"{best_seconds(call):.2f} s")
    for flags in ((), ("--discount", "0.99"), ("--total",), ("--average",)):
        with tempfile.TemporaryDirectory() as empty_cache:
            taken = seconds(partial(command, "solve", "FrozenLake-v1", *flags, NUMBA_CACHE_DIR=empty_cache))
        print_row(f"The same {' '.join(flags)}, with nothing compiled yet", f"{taken:.1f} s")


def large(n_states=1_000_000):
    """The two extremes: evaluating a policy in a small model, and solving a very large one."""
    evaluate_taxi()
    solve_large_model(n_states)


def evaluate_taxi():
    taxi = from_gymnasium("Taxi-v4")
    best_policy, uniform_policy = rl.solve(taxi, rl.Discounted(0.99)).policy, rl.Policy.uniform(taxi)
    for objective in (taxi.objective, rl.Discounted(0.99)):
        best = best_seconds(partial(rl.evaluate, taxi, best_policy, objective), 50)
        uniform = best_seconds(partial(rl.evaluate, taxi, uniform_policy, objective), 50)
        print(f"Taxi, {objective}: {best * 1e3:.2f} ms (best policy), {uniform * 1e3:.2f} ms (uniform)")


def solve_large_model(n_states):
    rl.solve(catalogue.garnet(20_000))  # Compiles.
    model = models.random(n_states, 10, 10, 0.99)
    matrix = model.transitions
    input_megabytes = sum(array.nbytes for array in (matrix.data, matrix.indices, matrix.indptr, model.rewards)) / 1e6

    megabytes_before = peak_megabytes(reset=True)
    start = time.perf_counter()
    mdp = rl.MDP(matrix, model.rewards, discount=0.99)
    to_build = time.perf_counter() - start
    to_solve = seconds(partial(rl.solve, mdp, tol=1e-6))
    extra = (peak_megabytes() - megabytes_before) / input_megabytes
    print(
        f"{matrix.nnz:.0e} non-zeros: {to_build:.1f} s to build, {to_solve:.1f} s to solve, "
        f"{extra:.2f}x the input's {input_megabytes:,.0f} MB on top of it"
    )


def growth(sizes=(100, 20_000, 200_000)):
    """Each public function on inputs of about each size: in states, tens of steps, variables or items."""
    with tempfile.TemporaryDirectory() as folder:
        columns = [time_all(size, Path(folder)) for size in sizes]
    print_row("Milliseconds", *(f"{size:,}" for size in sizes))
    for title in columns[0]:
        print_row(title, *(milliseconds(column[title]) for column in columns))


def milliseconds(taken):
    return f"{taken * 1e3:,.1f}" if taken < 0.01 else f"{taken * 1e3:,.0f}"


def time_all(size, folder):
    side = round(size**0.5)
    grid = catalogue.four_rooms(side).replace(time_limit=100, discount=0.99)
    garnet = catalogue.garnet(size, 3, 4, seed=1)
    policy = rl.Policy.random(garnet, 0)
    rollouts = rl.collect(garnet, policy, steps=10 * size, seed=0)
    calls = (
        building_calls(garnet, side)
        | planning_calls(grid, garnet, policy)
        | learning_calls(garnet, policy, rollouts, folder)
        | drawing_calls(grid, folder)
        | file_calls(garnet, rollouts, folder)
        | latent_calls(size)
    )
    return {title: best_seconds(call, 1) for title, call in calls.items()}


def building_calls(garnet, side):
    size, matrix = garnet.n_states, garnet.transitions

    def around_a_ring(state, action):
        return [(1, (state + action) % size, action)]

    return {
        "`MDP` from a sparse matrix": lambda: rl.MDP(matrix, garnet.rewards),
        "`gym.make` of a grid": lambda: gym.make("tabular_rl/FourRooms-v0", size=side),
        "`from_function`": lambda: rl.from_function(around_a_ring, 0, [1, 2], max_states=size),
    }


def planning_calls(grid, garnet, policy):
    costly_grid = grid.replace(rewards=-1.0 * ~grid.terminal)
    grid_policy = rl.solve(grid).policy

    def grade_fully():
        card = rl.grade(garnet, policy)
        return repr(card), card.worst_states()

    return {
        "`solve` a grid, discounted": lambda: rl.solve(grid),
        "`solve` a grid, total": lambda: rl.solve(costly_grid, rl.Total()),
        "`solve` Garnet, discounted": lambda: rl.solve(garnet),
        "`solve` Garnet, 100 steps": lambda: rl.solve(garnet, rl.FiniteHorizon(100)),
        "`solve` Garnet, average": lambda: rl.solve(garnet, rl.Average()),
        "`evaluate`": lambda: rl.evaluate(garnet, policy),
        "`mdp.under`": lambda: garnet.under(policy),
        "`occupancy`": lambda: planning.occupancy(garnet, policy),
        "`stationary_distribution`": lambda: planning.stationary_distribution(garnet, policy),
        "`reachable_states`": lambda: planning.reachable_states(garnet),
        "`episode_length`": lambda: planning.episode_length(grid, grid_policy),
        "`ending_probability`": lambda: planning.ending_probability(grid, grid_policy),
        "`return_variance`": lambda: planning.return_variance(garnet, policy),
        "`grade`, every measure": grade_fully,
    }


def learning_calls(garnet, policy, rollouts, folder):
    steps = 10 * garnet.n_states

    def benchmark_afresh():
        rl.benchmark(garnet, "sarsa", 10**5, seeds=1, out=tempfile.mkdtemp(dir=folder))

    return {
        "Q-learning, 10 steps a state": lambda: make_agent("q-learning", garnet).learn(steps),
        "PPO, 10,000 steps": lambda: make_agent("ppo", garnet).learn(10_000),
        "`benchmark`, one run with its report": benchmark_afresh,
        "`collect`, 10 steps a state": lambda: rl.collect(garnet, policy, steps=steps),
        "`estimate` from those": lambda: rl.estimate(rollouts),
    }


def drawing_calls(grid, folder):
    best = rl.solve(grid)
    env = gym.make("tabular_rl/TabularMDP-v0", mdp=grid, render_mode="rgb_array")
    env.reset()
    return {"`plot`": lambda: rl.plot(best, folder / "plot.png"), "`render`": env.render}


def file_calls(garnet, rollouts, folder):
    """In this order, since the later calls read what the earlier ones write."""
    npz, csv, steps = folder / "model.npz", folder / "model.csv", folder / "steps.csv"
    return {
        "`save` a model, npz": lambda: rl.io.save(garnet, npz),
        "`load` it": lambda: rl.io.load(npz),
        "`save` a model, CSV": lambda: rl.io.save(garnet, csv),
        "`load` that": lambda: rl.io.load(csv),
        "`save` rollouts, CSV": lambda: rl.io.save(rollouts, steps),
        "`load` those": lambda: rl.io.load(steps),
        "`tabular-rl solve` an npz": lambda: command("solve", npz),
        "`tabular-rl fit` a CSV": lambda: command("fit", steps, "--plot", folder / "fit.png"),
    }


def two_epochs(graph, rows):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # It is not meant to converge.
        graph.fit(rows, seed=0, chains=32, max_epochs=2)


def latent_calls(size):
    votes = np.random.default_rng(0).choice([-1, 0, 1, 1], (size, 12))
    chain = FactorGraph(size)
    neighbours = np.arange(size - 1)[:, None] + [0, 1]
    chain.add_factors(neighbours, lambda a, b: a * b, 0.3, tie="chain")
    rows = chain.sample(20, seed=0)
    return {
        "`LabelModel.fit`": lambda: LabelModel(seed=0, coding="signed").fit(votes),
        "`FactorGraph.sample`, a chain": lambda: chain.sample(64, seed=0),
        "`FactorGraph.marginals`, exact": lambda: chain.marginals(method="exact"),
        "`FactorGraph.fit`, 20 rows": lambda: two_epochs(chain, rows),
    }


if __name__ == "__main__":
    run_parts(startup, large, growth)
