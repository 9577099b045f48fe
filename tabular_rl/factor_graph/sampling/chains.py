"""Gibbs chains that keep their state between calls, each with evidence of its own."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Array, Bools, Floats, Ints
from tabular_rl.factor_graph.sampling.conditionals import MarkovBlankets
from tabular_rl.factor_graph.sampling.entries import count_entries, find_hard_zeros
from tabular_rl.factor_graph.sampling.gibbs import Blocks, log_odds_kernel, sweep_kernel
from tabular_rl.factor_graph.sampling.lanes import aligned_zeros
from tabular_rl.factor_graph.sampling.local_fields import dense_rows, is_dense
from tabular_rl.factor_graph.structure.variables import UNKNOWN
from tabular_rl.jit import in_threads

# The chains in a block. They fill several registers, whose additions can then overlap in time.
_LANES = 32
# Up to this many chains run one by one, which costs less than a block that is mostly padding.
_MAX_SCALAR_CHAINS = 4
MAX_DENSE_CHAINS = 8
"""The same for a dense graph, where a lone chain is quicker because it keeps local fields."""

# Rough costs, in multiply-adds of one chain. They decide only how work is split and when to give up.
_WORK_PER_DRAW = 4
_WORK_PER_LOOKED_UP_BIT = 8
_LANES_PER_EXTRA_WORK = 16
_DENSE_TERMS_PER_WORK = 16

# Ctrl-C waits for a kernel, so one call does a fraction of a second's work.
_MAX_WORK_PER_CALL = 2 * 10**8
# A call sums its draws in single precision, which counts exactly only up to 2**24.
_MAX_SWEEPS_PER_CALL = 2**20

# Each sweep shrinks the effect of the start by this factor at least, so the usual burn-in of 100 leaves 3e-5 of it.
_MAX_RAPID_INFLUENCE = 0.9

_NO_ROWS = np.empty((0, 0, 0), dtype=np.float32)


class Trace(NamedTuple):
    """What chains did over a run.

    Attributes:
        means: (chains, variables) each bit's mean over all the sweeps.
        draws: (draws, chains, variables) the bits that were kept.
    """

    means: Floats
    draws: Ints


class Chains:
    """Persistent Gibbs chains, which start at random. Call `set_potentials` before they first move.

    The draws depend on `rng`, but not on the number of threads.

    Args:
        blankets: The model's structure.
        evidence: (chains, variables) the bits at which each chain is clamped, and `UNKNOWN` where it is free.
        rng: Seeds the chains, and draws their random starts.
    """

    def __init__(self, blankets: MarkovBlankets, evidence: Ints, rng: np.random.Generator) -> None:
        self.count = len(evidence)
        self._blankets = blankets
        self._rng = rng
        self._is_dense = self.count <= MAX_DENSE_CHAINS and is_dense(blankets)
        self._width = 1 if self._is_dense or self.count <= _MAX_SCALAR_CHAINS else _LANES
        self._n_blocks = math.ceil(self.count / self._width)
        self._streams = rng.integers(2**64, size=self._n_blocks, dtype=np.uint64)
        self.restart(evidence)

    def set_potentials(self, log_potentials: Floats) -> None:
        """Sets the distribution to sample. The chains stay where they are."""
        self._model = self._blankets.conditionals(log_potentials)
        self._dense_rows = dense_rows(self._model) if self._is_dense else _NO_ROWS

    def restart(self, evidence: Ints, bits: Ints | None = None) -> None:
        """Clamps the chains to new `evidence`, and sets what it leaves free to `bits`, or at random."""
        self.evidence = evidence
        if bits is None:
            bits = self._rng.integers(2, size=evidence.shape, dtype=np.int8)
        is_free = evidence == UNKNOWN
        order = self._blankets.order
        free = order[is_free.any(axis=0)[order]].astype(np.uint32)
        if is_free[:, free].all():
            external_field = aligned_zeros((self._n_blocks, 0, self._width))
        else:  # Some variable is updated in all lanes, but must not move in some.
            clamps = np.where(evidence == 1, np.inf, -np.inf)
            external_field = self._to_blocks(np.where(is_free, 0.0, clamps))
        block_bits = self._to_blocks(np.where(is_free, bits, evidence))
        self._blocks = Blocks(self._streams, free, block_bits, external_field, aligned_zeros(block_bits.shape))

    @property
    def bits(self) -> Ints:
        """(chains, variables) a copy of the present state."""
        return self._to_rows(self._blocks.bits).astype(np.int8)

    @property
    def work(self) -> int:
        """Roughly the multiply-adds of one sweep of all chains, and at least 1."""
        draws = _WORK_PER_DRAW * len(self._blocks.free)
        lookups = _WORK_PER_LOOKED_UP_BIT * len(self._model.lookups.other)
        pairwise = self._dense_rows.size // _DENSE_TERMS_PER_WORK if self._is_dense else len(self._model.coupling)
        one_chain = 1 + draws + pairwise + lookups
        one_block = one_chain * (1 + self._width // _LANES_PER_EXTRA_WORK)
        return one_block * self._n_blocks

    @property
    def mix_rapidly(self) -> bool:
        """Whether the couplings are so weak that the chains provably forget their start: Dobrushin's condition."""
        model = self._model
        if len(model.difference):
            return False
        # A neighbour's flip moves a probability by at most a quarter of their coupling.
        influences = np.append(0, np.cumsum(np.abs(model.coupling), dtype=np.float64)) / 4
        return bool(np.diff(influences[model.neighbours.start]).max() <= _MAX_RAPID_INFLUENCE)

    def advance(self, sweeps: int) -> None:
        """Makes a few sweeps, and records nothing."""
        self._sweep(sweeps, 1, self._empty_draws(0))

    def resample(self, variables: range, field: Floats, sweeps: int) -> Ints:
        """Sweeps over `variables` alone, which must be free, and returns their (chains, len(variables)) bits.

        `field` has that shape too, and adds to the log-odds. It carries whatever a larger model has beyond this one.
        """
        blocks, part = self._blocks, slice(variables.start, variables.stop)
        if blocks.external_field.shape != blocks.bits.shape:
            blocks = blocks._replace(external_field=aligned_zeros(blocks.bits.shape))
        self._fill_blocks(blocks.external_field[:, part], field)
        self._blocks = blocks._replace(free=np.array(variables, dtype=np.uint32))
        self.advance(sweeps)
        return self._to_rows(blocks.bits[:, part].astype(np.int8))

    def resampled_probabilities(self) -> Floats:
        """For the bits that `resample` last returned, each one's probability of a 1 given its field and the others."""
        out = np.empty((self._n_blocks, len(self._blocks.free), self._width), dtype=np.float32)
        log_odds_kernel(self._width)(self._model, self._blocks, out)
        # The logistic function is (1 + tanh(x / 2)) / 2, which NumPy vectorises. In place, it needs no new memory.
        out *= 0.5
        np.tanh(out, out=out)
        out += 1
        out *= 0.5
        return self._to_rows(out)

    def run(self, n_draws: int, thin: int = 1, *, keep: bool = False) -> Trace:
        """Makes `n_draws * thin` sweeps, however many that is. With `keep`, every `thin`-th is in the result."""
        draws = self._empty_draws(n_draws if keep else 0)
        sums = np.zeros(self._blocks.bits.shape)
        done = 0
        for sweeps in self._call_lengths(n_draws * thin, thin):
            self._blocks.bit_sums.fill(0.0)
            due = draws[done // thin : (done + sweeps) // thin]
            self._sweep(sweeps, min(thin, sweeps), due)
            sums += self._blocks.bit_sums
            done += sweeps

        means = self._to_rows(self._blocks.bits).astype(np.float64)  # Right for the variables that never move.
        if done:
            free = self._blocks.free
            means[:, free] = self._to_rows(sums)[:, free] / done
        return Trace(means, self._to_rows(draws))

    def count_entries(self, share: float) -> Floats:
        """(entries,) how many chains are at each entry of each factor's table, with each chain counting `share`."""
        shares = np.zeros(self._n_blocks * self._width)
        shares[: self.count] = share
        return count_entries(self._blankets.tables.scopes, self._blocks.bits, shares.reshape(-1, self._width))

    def are_impossible(self) -> Bools:
        """(chains,) which are at a hard zero."""
        tables = self._blankets.tables
        if not tables.is_hard_zero.any():
            return np.zeros(self.count, dtype=bool)
        return find_hard_zeros(tables.scopes, tables.is_hard_zero, self._blocks.bits).ravel()[: self.count]

    def _sweep(self, sweeps: int, thin: int, draws: Ints) -> None:
        arguments = (self._model, self._dense_rows, self._blocks, sweeps, thin, draws)
        in_threads(sweep_kernel(self._width, self._is_dense), self._n_blocks, self.work * sweeps, *arguments)

    def _call_lengths(self, total: int, thin: int) -> Iterator[int]:
        """Splits `total` sweeps into short calls. Each makes a whole number of draws, or a part of one."""
        longest = min(_MAX_SWEEPS_PER_CALL, max(1, _MAX_WORK_PER_CALL // self.work))
        done = 0
        while done < total:
            if longest >= thin:
                sweeps = min(longest - longest % thin, total - done)
            else:
                until_next_draw = thin - done % thin
                sweeps = min(longest, until_next_draw)
            yield sweeps
            done += sweeps

    def _empty_draws(self, count: int) -> Ints:
        return np.empty((count, *self._blocks.bits.shape), dtype=np.int8)

    def _to_blocks(self, rows: Array) -> Floats:
        """(chains, variables) as (blocks, variables, lanes). Spare lanes repeat the first chains."""
        blocks = aligned_zeros((self._n_blocks, rows.shape[1], self._width))
        self._fill_blocks(blocks, rows)
        return blocks

    def _fill_blocks(self, blocks: Floats, rows: Array) -> None:
        n_full, n_left = divmod(self.count, self._width)
        in_full = n_full * self._width
        blocks[:n_full] = rows[:in_full].reshape(n_full, self._width, rows.shape[1]).swapaxes(1, 2)
        if n_left:
            blocks[n_full] = rows[np.arange(in_full, in_full + self._width) % self.count].T

    def _to_rows(self, blocks: Array) -> Array:
        """(..., blocks, variables, lanes) as (..., chains, variables)."""
        *leading, n_blocks, n_variables, width = blocks.shape
        padded = blocks.swapaxes(-1, -2).reshape(*leading, n_blocks * width, n_variables)
        return padded[..., : self.count, :]
