"""Which entry of each factor's table the chains are at. `bits` is (blocks, variables, lanes) throughout."""

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.factor_graph.structure.tables import Scopes
from tabular_rl.jit import inline, kernel


@inline()
def _find_entries(scopes: Scopes, factor: int, bits: Floats, block: int, entries: Ints) -> None:
    """Fills `entries` with each lane's place in the factor's own table: the scope's bits as a binary number."""
    for lane in range(len(entries)):
        entries[lane] = 0
    for variable in scopes.variable[scopes.start[factor] : scopes.start[factor + 1]]:
        for lane in range(len(entries)):
            entries[lane] = 2 * entries[lane] + np.uint32(bits[block, variable, lane])


@inline(reorder=True)
def _count_pair(bits: Floats, one: int, other: int, shares: Floats, counts: Floats, first_entry: int) -> None:
    """Four sums of products vectorise, which additions to whichever entry each lane picks would not."""
    at_00 = at_01 = at_10 = at_11 = 0.0
    for block in range(len(bits)):
        for lane in range(bits.shape[2]):
            share, second = shares[block, lane], bits[block, other, lane]
            if_1 = share * bits[block, one, lane]
            if_0 = share * (1 - bits[block, one, lane])
            at_00 += if_0 * (1 - second)
            at_01 += if_0 * second
            at_10 += if_1 * (1 - second)
            at_11 += if_1 * second
    counts[first_entry], counts[first_entry + 1] = at_00, at_01
    counts[first_entry + 2], counts[first_entry + 3] = at_10, at_11


@kernel(allocates=True, reorder=True)
def count_entries(scopes: Scopes, bits: Floats, shares: Floats) -> Floats:
    """(entries,) the total share of the chains at each. `shares` is (blocks, lanes)."""
    counts = np.zeros(scopes.entry_start[-1])
    entries = np.empty(bits.shape[2], np.uint32)
    for factor in range(len(scopes.start) - 1):
        first, first_entry = scopes.start[factor], scopes.entry_start[factor]
        if scopes.start[factor + 1] - first == 2:
            _count_pair(bits, scopes.variable[first], scopes.variable[first + 1], shares, counts, first_entry)
            continue
        for block in range(len(bits)):
            _find_entries(scopes, factor, bits, block, entries)
            for lane in range(len(entries)):
                counts[first_entry + entries[lane]] += shares[block, lane]
    return counts


@kernel(allocates=True)
def find_hard_zeros(scopes: Scopes, is_hard_zero: Bools, bits: Floats) -> Bools:
    """(blocks, lanes) whether each chain is at a hard zero of any factor."""
    found = np.zeros((len(bits), bits.shape[2]), np.bool_)
    entries = np.empty(bits.shape[2], np.uint32)
    for block in range(len(bits)):
        for factor in range(len(scopes.start) - 1):
            _find_entries(scopes, factor, bits, block, entries)
            for lane in range(len(entries)):
                found[block, lane] |= is_hard_zero[scopes.entry_start[factor] + entries[lane]]
    return found
