"""How well and how fast agents learn: default scores, speed beside plain Python and SB3's defaults, and workers.

python benchmarks/agents.py [scores] [tabular] [ppo] [workers]
"""

import random
import statistics
import sys
import time

import gymnasium as gym
import numpy as np
from timing import best_seconds

from tabular_rl import MDP, Discounted, benchmark, grade, jit
from tabular_rl.agents import make_agent
from tabular_rl.envs import catalogue, from_gymnasium
from tabular_rl.grading import AnswerKey

PATIENCE = 40
LEARNERS = ("q-learning", "double-q-learning", "dyna-q", "sarsa", "expected-sarsa", "sarsa-lambda")
GRIDS = ("GridWorld", "Grid4x3", "Grid4x4", "Grid5x5", "WindyGrid", "Cliff", "DynaMaze", "FourRooms")


def walk_or_quit(length):
    """Walking to the end pays 100, and quitting at the start pays 1."""
    walk = [(cell, 0, cell + 1, 1, 100 * (cell + 1 == length)) for cell in range(length)]
    columns = zip(*walk, (0, 1, length, 1, 1), strict=True)
    return MDP.from_outcomes(*columns, n_states=length + 1, terminal=[length], initial=0)


def scores():
    names = ["FrozenLake-v1", "Taxi-v4", "CliffWalking-v1", *(f"tabular_rl/{grid}-v0" for grid in GRIDS)]
    models = {name: from_gymnasium(name) for name in [*names, "FrozenLake8x8-v1"]}
    field = catalogue.gridworld(["S" + "." * 19, *["." * 20] * 18, "." * 19 + "G"], slip=0.2, step_reward=-1)
    models["20x20 slippery grid, no limit"] = field.replace(discount=1, time_limit=None)
    models["Walk 500 steps for 100, or quit for 1"] = walk_or_quit(500)
    models["RiverSwim, no limit"] = catalogue.river_swim().replace(time_limit=None)
    print("| Model |", " | ".join(LEARNERS), "|  (scores after a million steps, medians of 3 seeds)")
    for name, mdp in models.items():
        key, medians = AnswerKey(mdp), []
        for learner in LEARNERS:
            agents = [make_agent(learner, mdp, seed=seed).learn(10**6) for seed in range(3)]
            medians.append(statistics.median(grade(key, agent).score for agent in agents))
        print(f"| {name} |", " | ".join(f"{median:.3f}" for median in medians), "|", flush=True)


def plain_q_learning(steps):
    env, q = gym.make("Taxi-v4"), np.zeros((500, 6))
    state = env.reset(seed=0)[0]
    for _ in range(steps):
        action = random.randrange(6) if random.random() < 0.1 else int(q[state].argmax())
        reached, reward, terminated, truncated, _ = env.step(action)
        q[state, action] += 0.1 * (reward + 0.99 * (not terminated) * q[reached].max() - q[state, action])
        state = env.reset()[0] if terminated or truncated else reached


def tabular():
    jit.set_threads(1)
    plain = 100_000 / best_seconds(lambda: plain_q_learning(100_000), 3)
    print(f"Plain Python Q-learning on Taxi-v4: {plain:,.0f} steps a second")
    print("| Agent | `learn` | `benchmark`, with regret and 20 grades | Ratio |  (millions of steps a second)")
    for name in (
        "q-learning",
        "sarsa",
        "expected-sarsa",
        "double-q-learning",
        "actor-critic",
        "sarsa-lambda",
        "monte-carlo",
        "dyna-q",
    ):
        alone = 10 / best_seconds(lambda name=name: make_agent(name, gym.make("Taxi-v4"), seed=0).learn(10**7), 3)
        graded = 10 / best_seconds(lambda name=name: benchmark("Taxi-v4", name, 10**7, 1, workers=1), 3)
        print(f"| `{name}` | {alone:.1f} | {graded:.1f} | **{graded * 1e6 / plain:.0f}** |", flush=True)


def seconds_to_95(key, learn, model):
    """Learning time, without grading, until the greedy policy is within 5% of the optimal value."""
    spent = 0.0
    while spent < PATIENCE:
        start = time.perf_counter()
        learn()
        spent += time.perf_counter() - start
        if grade(key, model).gap <= 0.05 * abs(key.solution.value):
            return spent
    return np.inf


def ppo():
    import stable_baselines3 as sb3
    import torch

    torch.set_num_threads(1)  # The fastest setting for networks this small.
    print("| Environment | Preset, s | SB3's defaults, s | Ratio |  (medians of 3 seeds)")
    for name in (
        "FrozenLake-v1",
        "tabular_rl/Grid4x3-v0",
        "tabular_rl/DynaMaze-v0",
        "tabular_rl/Gambler-v0",
        "tabular_rl/MachineReplacement-v0",
        "FrozenLake8x8-v1",
    ):
        key, ours, theirs = AnswerKey(from_gymnasium(name), Discounted(0.99)), [], []
        for seed in range(3):
            agent = make_agent("ppo", name, seed=seed, objective=key.objective)
            stock = sb3.PPO("MlpPolicy", gym.make(name), seed=seed)
            ours.append(seconds_to_95(key, lambda agent=agent: agent.learn(2048), agent))
            theirs.append(seconds_to_95(key, lambda stock=stock: stock.learn(2048, reset_num_timesteps=False), stock))
        ours, theirs = statistics.median(ours), statistics.median(theirs)
        over, theirs = "over " * (theirs == np.inf), min(theirs, PATIENCE)
        print(
            f"| {name} | {ours:.2f} | {over}{theirs:.1f} | **{over}{theirs / ours:.0f}** |",
            flush=True,
        )


def workers():
    times = []
    for count in (1, 2):
        start = time.perf_counter()
        benchmark(["FrozenLake-v1", "Taxi-v4"], ["q-learning", "sarsa"], 3 * 10**7, 8, workers=count)
        times.append(time.perf_counter() - start)
    print(f"32 runs: {times[0]:.1f} s with one worker, {times[1]:.1f} s with two, {times[0] / times[1]:.2f}x")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("scores", "tabular", "ppo", "workers"):
        {"scores": scores, "tabular": tabular, "ppo": ppo, "workers": workers}[part]()
