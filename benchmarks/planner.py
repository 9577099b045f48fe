"""Our default solver beside QuantEcon's DiscreteDP and mdpsolver, all to 1e-6.

    python benchmarks/planner.py [main | others | held-out] [--only TEXT]

Each solver and setting runs in a process of its own, on a freshly built model for every repeat. An answer counts only
if its values, and the exact values of its policy, are within 1e-6 of a reference that SciPy alone certifies.
"""

import argparse
import multiprocessing
import time
from importlib.metadata import version

import models
import numpy as np
from scipy import sparse
from scipy.sparse import linalg
from timing import geometric_mean, peak_megabytes

TOL = 1e-6


def ours(model):
    from tabular_rl import MDP, solve

    mdp = MDP(model.transitions, model.rewards, discount=model.discount, layout="state-first")
    yield
    best = solve(mdp, tol=TOL)
    yield best.values, best.policy.actions


def quantecon(model, method, k=20):
    from quantecon.markov import DiscreteDP

    if sparse.issparse(model.transitions):
        states, actions = np.divmod(np.arange(model.rewards.size), model.rewards.shape[1])
        problem = DiscreteDP(model.rewards.ravel(), model.transitions, model.discount, states, actions)
    else:
        problem = DiscreteDP(model.rewards, model.transitions, model.discount)
    yield
    result = problem.solve(method, epsilon=TOL, k=k, max_iter=250 if method == "pi" else 10**6)
    yield result.v, result.sigma


def mdpsolver(model, algorithm, update, parallel):
    import mdpsolver

    n_states, n_actions = model.rewards.shape
    matrix = sparse.csr_matrix(model.transitions.reshape(-1, n_states))

    def nested(entries):
        flat, start = entries.tolist(), matrix.indptr.tolist()
        rows = [flat[start[row] : start[row + 1]] for row in range(matrix.shape[0])]
        return [rows[state * n_actions : (state + 1) * n_actions] for state in range(n_states)]

    problem = mdpsolver.model()
    problem.mdp(
        model.discount, model.rewards.tolist(), tranMatProbs=nested(matrix.data), tranMatColumns=nested(matrix.indices)
    )
    yield
    problem.solve(algorithm, TOL, update, parallel=parallel)
    yield problem.getValueVector(), problem.getPolicy()


SOLVERS = {
    "tabular_rl": (ours,),
    "QuantEcon mpi k=20": (quantecon, "mpi", 20),
    "QuantEcon mpi k=100": (quantecon, "mpi", 100),
    "QuantEcon pi": (quantecon, "pi"),
    "mdpsolver mpi": (mdpsolver, "mpi", "standard", True),
    "mdpsolver mpi serial": (mdpsolver, "mpi", "standard", False),
    "mdpsolver mpi gs": (mdpsolver, "mpi", "gs", False),
    "mdpsolver pi": (mdpsolver, "pi", "standard", True),
    "mdpsolver vi": (mdpsolver, "vi", "standard", True),
    "mdpsolver vi gs": (mdpsolver, "vi", "gs", False),
}


def measure(model, name, pipe):
    solver, *settings = SOLVERS[name]
    for small in (models.grid(30, 0.999), models.dense(20, 3, 0.9)):  # Imports and compiles.
        list(solver(small, *settings))
    before, began, runs = peak_megabytes(reset=True), time.perf_counter(), 0
    while runs < 200 and (runs < 2 or time.perf_counter() - began < 1):
        start, stages = time.perf_counter(), solver(model, *settings)
        next(stages)
        pipe.send(None)
        built = time.perf_counter()
        answer = next(stages)
        end = time.perf_counter()
        pipe.send((end - built, end - start, peak_megabytes() - before, answer if runs == 0 else None))
        runs += 1
        del stages
    pipe.send("done")


def timed(model, name, limit):
    """The best solve time and total time, the extra memory and the answer; None if a solve takes over `limit`."""
    receiver, sender = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=measure, args=(model, name, sender))
    process.start()
    runs = []
    while receiver.poll(120) and receiver.recv() is None and receiver.poll(limit):
        runs.append(receiver.recv())
    process.kill()
    process.join()
    return (min(run[0] for run in runs), min(run[1] for run in runs), *runs[0][2:]) if runs else None


class Referee:
    def __init__(self, model, values, actions):
        self.model, self.matrix = model, sparse.csr_matrix(model.transitions.reshape(-1, len(values)))
        self.values = self.policy_values(actions, values)
        for _ in range(5):
            q = model.rewards + model.discount * (self.matrix @ self.values).reshape(model.rewards.shape)
            if np.abs(q.max(axis=1) - self.values).max() / (1 - model.discount) < TOL / 4:
                return
            self.values = self.policy_values(q.argmax(axis=1), self.values)
        raise AssertionError("the reference does not satisfy the Bellman equation")

    def policy_values(self, actions, values):
        rows = np.arange(len(values)) * self.model.rewards.shape[1] + actions
        system = sparse.eye(len(values)) - self.model.discount * self.matrix[rows]
        for _ in range(2):
            residual = self.model.rewards.ravel()[rows] - system @ values
            step, failed = linalg.gmres(system, residual, rtol=1e-6, restart=50, maxiter=6)
            values = values + (linalg.spsolve(system.tocsc(), residual) if failed else step)
        return values

    def error(self, values, actions):
        loss = self.values - self.policy_values(np.asarray(actions), self.values)
        return max(np.abs(values - self.values).max(), loss.max())


def compare(title, model):
    results, fastest = {}, 8.0  # Seconds. The best peer takes about half that on the slowest model.
    for name in SOLVERS:
        if (result := timed(model, name, 2 * fastest + 0.2)) is not None:
            results[name] = result
            if name == "tabular_rl":
                referee = Referee(model, *result[3])
                assert referee.error(*result[3]) <= TOL
            elif result[0] < fastest and referee.error(*result[3]) <= TOL:
                fastest, peer = result[0], name
    own, best = results["tabular_rl"], results[peer]
    cells = [title, peer, f"{best[0] * 1e3:.3g} / {own[0] * 1e3:.3g}", f"**{best[0] / own[0]:.1f}**"]
    cells += [f"{best[1] * 1e3:.3g} / {own[1] * 1e3:.3g}", f"{best[2]:.0f} / {own[2]:.0f}"]
    print("|", " | ".join(cells), "|", flush=True)
    return best[0] / own[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    sets = {"main": models.MAIN, "others": models.OTHERS, "held-out": models.HELD_OUT}
    parser.add_argument("models", nargs="?", default="main", choices=sets)
    parser.add_argument("--only", default="", help="models whose name holds this text")
    arguments = parser.parse_args()
    print(", ".join(f"{name} {version(name)}" for name in ("quantecon", "mdpsolver", "numba", "scipy")))
    print("| Model | Best peer | Solve, ms (peer / ours) | Ratio | From arrays, ms | Extra memory, MB |")
    chosen = sets[arguments.models]
    ratios = [compare(title, build()) for title, build in chosen.items() if arguments.only in title]
    print(f"Geometric mean: {geometric_mean(ratios):.1f}")
