"""Each solver, from arrays to an answer.

A builder makes a solver's own form of a model, and returns a function that solves it to a given epsilon. The imports
are inside, so that a process holds only the solver that it measures.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse


class Answer(NamedTuple):
    """Gains under the average objective, and the first step's under a horizon. `None` is what a peer does not give."""

    values: np.ndarray | None
    actions: np.ndarray | None


class Pairs(NamedTuple):
    """The allowed pairs of a state and an action, in order."""

    transitions: sparse.csr_matrix  # (L, S)
    rewards: np.ndarray  # (L,)
    states: np.ndarray
    actions: np.ndarray
    start: np.ndarray  # (S + 1,): each state's first pair.


def allowed_pairs(model):
    n_states, n_actions = model.rewards.shape
    rows = np.flatnonzero(model.rewards > -np.inf)
    states, actions = np.divmod(rows, n_actions)
    transitions = sparse.csr_matrix(model.transitions.reshape(-1, n_states)[rows])
    return Pairs(transitions, model.rewards.ravel()[rows], states, actions, states.searchsorted(range(n_states + 1)))


def ours(model):
    import tabular_rl as rl

    mdp = rl.MDP(model.transitions, model.rewards, layout="state-first")
    match model.objective:
        case "discounted":
            objective = rl.Discounted(model.discount)
        case "horizon":
            objective = rl.FiniteHorizon(model.steps, model.discount, model.terminal_values)
        case "total":
            objective = rl.Total()
        case "average":
            objective = rl.Average()

    def solve(epsilon):
        best = rl.solve(mdp, objective, tol=epsilon)
        actions = best.policy.actions
        return Answer(best.values, actions[0] if model.objective == "horizon" else actions)

    return solve


# A peer is given a sparse model's `Pairs` for free, since its users would write those in the first place. For a dense
# model `pairs` is `None`, and making them counts.


def quantecon(model, pairs):
    from quantecon.markov import DiscreteDP

    pairs = pairs or allowed_pairs(model)
    problem = DiscreteDP(pairs.rewards, pairs.transitions, model.discount, pairs.states, pairs.actions)
    return quantecon_solver(model, problem)


def quantecon_dense(model, _):
    from quantecon.markov import DiscreteDP

    return quantecon_solver(model, DiscreteDP(model.rewards, model.transitions, model.discount))


def quantecon_solver(model, problem):
    from quantecon.markov import backward_induction

    def solve(epsilon, method="mpi", k=20):
        if model.objective == "horizon":
            values, actions = backward_induction(problem, model.steps, model.terminal_values)
            return Answer(values[0], actions[0])
        result = problem.solve(method, epsilon=epsilon, k=k, max_iter=10**7)
        return Answer(result.v, result.sigma)

    return solve


def mdpsolver(model, pairs):
    import mdpsolver

    def split(items, start):
        return [items[first:stop] for first, stop in pairwise(start.tolist())]

    pairs = pairs or allowed_pairs(model)
    matrix, is_average = pairs.transitions, model.objective == "average"
    problem = mdpsolver.model()
    problem.mdp(
        0.99 if is_average else model.discount,  # It insists on a discount that it does not use.
        split(pairs.rewards.tolist(), pairs.start),
        tranMatProbs=split(split(matrix.data.tolist(), matrix.indptr), pairs.start),
        tranMatColumns=split(split(matrix.indices.tolist(), matrix.indptr), pairs.start),
    )

    def solve(epsilon, **options):
        problem.solve(tolerance=epsilon, criterion=model.objective, makeFinalCheck=False, **options)
        actions = pairs.actions[pairs.start[:-1] + problem.getPolicy()]
        return Answer(None if is_average else np.array(problem.getValueVector()), actions)

    return solve


def storm(model, pairs):
    """It is asked for values alone, since its policy can only be read a state at a time."""
    import stormpy
    from stormpy.models import SparseMdp, SparseModelComponents, SparseRewardModel, StateLabeling

    pairs = pairs or allowed_pairs(model)
    matrix = pairs.transitions.tocoo(copy=False)
    n_pairs, n_states = matrix.shape
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        rows=n_pairs, columns=n_states, entries=matrix.nnz, has_custom_row_grouping=True, row_groups=n_states
    )
    # Memoryviews are read twice as fast as lists, and about as fast as Storm's own binary files.
    builder.add_next_values(*map(memoryview, (matrix.row, matrix.col, matrix.data, pairs.start[:-1])))
    labels = StateLabeling(n_states)
    ends = np.flatnonzero(model.rewards.max(axis=1) == 0).tolist() if model.objective == "total" else []
    for label, states in (("init", [0]), ("end", ends)):
        labels.add_label(label)
        labels.set_states(label, stormpy.datastructures.BitVector(n_states, states))
    sign = -1 if pairs.rewards.max() <= 0 else 1  # Without a discount, it takes no negative reward.
    rewards = {"": SparseRewardModel[float](None, memoryview(sign * pairs.rewards))}
    problem = SparseMdp[float](SparseModelComponents[float](builder.build(), labels, rewards))
    measure = {"discounted": f"Cdiscount={model.discount}", "total": 'F "end"', "average": "LRA"}[model.objective]
    formula = stormpy.parse_property(f"R{'max' if sign > 0 else 'min'}=? [{measure}]")

    def solve(epsilon, flags=""):
        result = stormpy.model_checking(problem, formula, environment=storm_environment(epsilon, flags))
        return Answer(sign * np.array(result.get_finite_value_vector()), None)

    return solve


@cache  # A process can give Storm each flag only once.
def storm_environment(epsilon, flags):
    from stormpy import developer

    for part in ("minmax", "lra", "native"):
        flags += f" --{part}:precision {epsilon:.20f} --{part}:absolute"
    developer.set_from_exploded_string(flags.split())
    return developer.EnvironmentBuilder.build_environment()


class Setting(NamedTuple):
    peer: str
    name: str
    build: Callable
    options: dict


# Within a peer, the likeliest winners come first, so that the others are cut off early.
QUANTECON = {f"mpi k={k}": {"k": k} for k in (20, 100, 50, 10, 400, 5)} | {m: {"method": m} for m in ("pi", "vi")}
MDPSOLVER = {
    "mpi": {},
    "mpi serial": {"parallel": False},
    "mpi k=20": {"parIterLim": 20},
    "pi": {"algorithm": "pi"},
    "vi": {"algorithm": "vi"},
    "mpi gs": {"update": "gs", "parallel": False},
    "vi gs": {"algorithm": "vi", "update": "gs", "parallel": False},
}
STORM = {
    "discounted": {"vi": ""},  # Its one method for a discount.
    "total": {
        "topological vi": "--minmax:method topological --topological:minmax vi",
        "vi": "--minmax:method vi",
        "topological ovi": "--sound --minmax:method topological --topological:minmax ovi",
        "ovi": "--sound --minmax:method ovi",
        "svi": "--sound --minmax:method svi",
        "ii": "--sound --minmax:method ii",
        "topological pi": "--minmax:method topological --topological:minmax pi",
        "pi": "--minmax:method pi",
    },
    "average": {"vi": "--lra:nondetmethod vi", "sound vi": "--sound", "lp": "--lra:nondetmethod lp"},
}


def settings_for(model):
    """Every peer's settings that apply to the model."""
    forms = {"": quantecon} if sparse.issparse(model.transitions) else {"dense ": quantecon_dense, "": quantecon}
    methods = {"discounted": QUANTECON, "horizon": {"backward induction": {}}}.get(model.objective, {})
    for form, build in forms.items():
        yield from (Setting("QuantEcon", form + name, build, options) for name, options in methods.items())
    for name, flags in STORM.get(model.objective, {}).items():
        yield Setting("Storm", name, storm, {"flags": flags})
    if model.objective in ("discounted", "average"):
        yield from (Setting("mdpsolver", name, mdpsolver, options) for name, options in MDPSOLVER.items())
