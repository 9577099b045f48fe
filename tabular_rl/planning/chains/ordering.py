"""A fill-reducing order in which to eliminate a chain's states, and a guess at what elimination will cost."""

import numpy as np
from scipy import sparse

from tabular_rl.arrays import Ints
from tabular_rl.planning.core.components import strong_components
from tabular_rl.planning.core.graph import UNREACHED, distances
from tabular_rl.planning.core.interrupts import interruptibly
from tabular_rl.planning.core.problem import Problem, chain_from_matrix

# Up to this many states, even the worst order costs no more than finding a good one.
FEW_STATES = 150
# A state with more neighbours than this times the square root of the number of states is dense, as in AMD.
_DENSE_FACTOR = 10
# Filling in a band this wide on each side takes less time than finding a better order.
_NARROW_BAND = 12
# Ordering and eliminating even a narrow chain take about as long as this many Krylov iterations.
_LEAST_COST = 150
# Eliminating a narrow band needs no ordering, and takes about as long as this many.
_COST_OF_BAND = 30
# The off-diagonal entries of a row sum to less than this, so that SuperLU drops them all and never pivots.
_OFF_DIAGONAL_WEIGHT = 1e-3


def is_banded(problem: Problem) -> bool:
    """Whether every move is to a state with a nearby number, as in a queue."""
    source = problem.owners()[problem.entry_rows()]
    return bool(np.abs(source - problem.successor).max(initial=0) <= _NARROW_BAND)


def elimination_cost(chain: Problem) -> float:
    """A rough guess at the time that elimination takes, in Krylov iterations.

    Each level of a breadth-first search separates the chain. Elimination fills in the widest separator, at a cost of
    its width cubed.
    """
    if is_banded(chain):
        return _COST_OF_BAND
    matrix = chain.matrix()
    undirected = chain_from_matrix(matrix + matrix.T, chain.ending)
    is_root = np.arange(chain.n_states) == np.argmax(np.diff(undirected.start))
    level = distances(undirected, undirected.allowed, is_root)
    width = float(np.bincount(level[level != UNREACHED]).max())
    cost_of_iteration = len(chain.successor) + chain.n_states
    return _LEAST_COST + width**3 / cost_of_iteration


def elimination_order(chain: Problem) -> Ints:
    """The states as they are numbered, if that keeps all moves in a narrow band.

    Otherwise, strongly connected components from upstream to downstream, and within each the order of minimum degree.
    """
    size = chain.n_states
    if size <= FEW_STATES or is_banded(chain):
        return np.arange(size)
    source, target = chain.entry_rows(), chain.successor
    degree = np.bincount(np.append(source, target), minlength=size)
    # Dense states go last in any case, and would make the search for the minimum degree quadratic.
    is_dense = degree > _DENSE_FACTOR * np.sqrt(size)
    component = strong_components(chain).number
    kept = (component[source] == component[target]) & ~is_dense[source] & ~is_dense[target]
    rank = interruptibly(lambda: _minimum_degree_ranks(source[kept], target[kept], size), size)
    return np.lexsort((rank, is_dense, -component))


def _minimum_degree_ranks(source: Ints, target: Ints, size: int) -> Ints:
    """SciPy offers SuperLU's ordering only with a factorisation, so this asks for one that drops every entry."""
    from scipy.sparse.linalg import spilu

    weights = np.full(len(source), _OFF_DIAGONAL_WEIGHT / size)
    links = sparse.csc_array((weights, (source, target)), shape=(size, size))
    matrix = sparse.csc_array(links + sparse.eye_array(size))
    factors = spilu(matrix, drop_tol=1.0, fill_factor=1, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})
    # A copy, because SciPy frees the factors only on the thread that made them.
    return np.array(factors.perm_c)
