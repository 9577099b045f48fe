"""The Gibbs sampler (Geman and Geman 1984): draw each variable in turn from its full conditional.

One such pass over the variables is a sweep. Chains are grouped in blocks, and a block's chains go through the same
instructions together, one in each SIMD lane. Bits are stored as the numbers 0.0 and 1.0, ready to be multiplied.
A lone chain on a dense graph uses the lanes for its local fields instead; see `local_fields.py`.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Floats, Ints
from tabular_rl.factor_graph.sampling.conditionals import Conditionals
from tabular_rl.factor_graph.sampling.lanes import (
    Lanes,
    add,
    add_scaled,
    full_like,
    gather,
    is_positive,
    load_lanes,
    store_lanes,
)
from tabular_rl.factor_graph.sampling.local_fields import (
    LocalFields,
    are_flips_frequent,
    follow_flip,
    is_stale,
    new_local_fields,
    recompute,
)
from tabular_rl.factor_graph.sampling.noise import fill_logistic
from tabular_rl.jit import inline, kernel

# Noise is made this many numbers at a time: 8 kB, which stays in the fastest cache.
_NOISE_BUFFER = 2048
# Each addition to one long sum would wait for the one before. Partial sums of this many terms overlap in time.
_PARTIAL_SUM_TERMS = np.uint64(4)
# Adding a plain 1 would make an unsigned index signed, and numba would then test it for being negative.
_ONE = np.uint32(1)


class Blocks(NamedTuple):
    """The state of all chains.

    Attributes:
        streams: (blocks,) random streams.
        free: The variables to update: those that at least one chain leaves free.
        bits: (blocks, variables, lanes).
        external_field: (blocks, variables, lanes) each chain's own addition to the log-odds, which clamps a variable
            where it is infinite. To save time it has no rows, in place of a row for each variable, if none is needed.
        bit_sums: (blocks, variables, lanes), to which every draw is added.
    """

    streams: Ints
    free: Ints
    bits: Floats
    external_field: Floats
    bit_sums: Floats


@inline()
def gibbs_update(model: Conditionals, bits: Floats, variable: int, noise: Lanes) -> Lanes:
    """Draws one variable from its full conditional in every lane, stores it in `bits`, and returns it.

    Only kernels can call it.

    Args:
        model: The full conditionals.
        bits: (variables, lanes).
        variable: The one to draw.
        noise: Standard logistic noise, plus any log-odds that a chain has beyond the model's.
    """
    drawn = is_positive(_add_log_odds(noise, model, bits, variable))
    store_lanes(bits, variable, drawn)
    return drawn


@inline()
def _add_log_odds(total: Lanes, model: Conditionals, bits: Floats, variable: int) -> Lanes:
    total = add(total, full_like(total, model.bias[variable]))
    total = _add_pairwise_terms(total, model, bits, variable)
    return _add_looked_up_terms(total, model, bits, variable)


@inline()
def _update_from_local_field(
    model: Conditionals, local: LocalFields, bits: Floats, variable: int, noise: Lanes, is_branchless: bool
) -> Lanes:
    """As `gibbs_update`, for one lane. With `is_branchless` it adds to the fields even when the change is 0."""
    total = add(noise, full_like(noise, local.fields[variable]))
    if len(model.difference):
        total = _add_looked_up_terms(total, model, bits, variable)
    drawn = is_positive(total)
    before = bits[variable, 0]
    store_lanes(bits, variable, drawn)
    has_flipped = (bits[variable, 0] > 0) != (before > 0)
    if is_branchless | has_flipped:
        follow_flip(local, variable, bits[variable, 0] - before)
        local.flips[0] += has_flipped
    return drawn


@inline()
def _add_pairwise_terms(total: Lanes, model: Conditionals, bits: Floats, variable: int) -> Lanes:
    neighbours = model.neighbours
    first = np.uint64(neighbours.start[variable])
    stop = neighbours.start[variable + _ONE]
    while first + _PARTIAL_SUM_TERMS <= stop:
        partial_sum = full_like(total, 0.0)
        for term in range(first, first + _PARTIAL_SUM_TERMS):
            partial_sum = add_scaled(partial_sum, model.coupling[term], bits, neighbours.variable[term])
        total = add(total, partial_sum)
        first += _PARTIAL_SUM_TERMS
    for term in range(first, stop):
        total = add_scaled(total, model.coupling[term], bits, neighbours.variable[term])
    return total


@inline()
def _add_looked_up_terms(total: Lanes, model: Conditionals, bits: Floats, variable: int) -> Lanes:
    lookups = model.lookups
    for lookup in range(lookups.start[variable], lookups.start[variable + _ONE]):
        stop = lookups.other_start[lookup + _ONE]
        setting = full_like(total, 0.0)  # The other variables' bits, as a binary number.
        for slot in range(lookups.other_start[lookup], stop):
            place_value = np.float32(1 << np.int64(stop - slot - _ONE))
            setting = add_scaled(setting, place_value, bits, lookups.other[slot])
        total = add(total, gather(model.difference, lookups.difference_start[lookup], setting))
    return total


@functools.cache
def sweep_kernel(
    width: int, is_dense: bool
) -> Callable[[int, int, Conditionals, Floats, Blocks, int, int, Ints], None]:
    """The sampler for blocks of `width` chains. The width is compiled in, since it sets the size of the vectors.

    With `is_dense`, the width must be 1, and the kernel keeps local fields from the `dense_rows` that it is given.
    """

    @kernel(allocates=True)
    def run_sweeps(
        first: int, stop: int, model: Conditionals, rows: Floats, blocks: Blocks, sweeps: int, thin: int, draws: Ints
    ) -> None:
        """Advances the blocks from `first` to `stop`.

        Every `thin`-th sweep is copied into `draws`, which is (draws, blocks, variables, lanes), until that is full.
        """
        updates = len(blocks.free) * sweeps
        noise_rows = min(_NOISE_BUFFER // width, 2 * updates)  # The doubling keeps a short buffer's length even.
        flat_noise = np.empty(noise_rows * width, np.float32)
        noise = flat_noise.reshape(noise_rows, width)
        local = new_local_fields(rows)

        for block in range(first, stop):
            bits = blocks.bits[block]
            external_field = blocks.external_field[block]
            bit_sums = blocks.bit_sums[block]
            used_rows = noise_rows
            n_drawn = flips_before = 0
            is_branchless = False
            for sweep in range(1, sweeps + 1):
                if is_dense:
                    is_branchless = are_flips_frequent(local, local.flips[0] - flips_before)
                    if sweep == 1 or is_stale(local):
                        recompute(local, model.bias, bits)
                    flips_before = local.flips[0]
                for variable in blocks.free:
                    if used_rows == noise_rows:
                        fill_logistic(blocks.streams, block, flat_noise)
                        used_rows = 0
                    own_noise = load_lanes(noise, used_rows, width)
                    used_rows += 1
                    if len(external_field):
                        own_noise = add(own_noise, load_lanes(external_field, variable, width))
                    if is_dense:
                        drawn = _update_from_local_field(model, local, bits, variable, own_noise, is_branchless)
                    else:
                        drawn = gibbs_update(model, bits, variable, own_noise)
                    store_lanes(bit_sums, variable, add(drawn, load_lanes(bit_sums, variable, width)))

                if n_drawn < len(draws) and sweep == (n_drawn + 1) * thin:
                    draw = draws[n_drawn, block]
                    n_drawn += 1
                    for variable in range(len(bits)):
                        for lane in range(width):
                            draw[variable, lane] = np.int8(bits[variable, lane])

    return run_sweeps


@functools.cache
def log_odds_kernel(width: int) -> Callable[[Conditionals, Blocks, Floats], None]:
    """As `sweep_kernel`, for blocks that have an external field. It draws nothing."""

    @kernel()
    def find_log_odds(model: Conditionals, blocks: Blocks, out: Floats) -> None:
        """Fills (blocks, free variables, lanes) `out` with each one's log-odds given all the others."""
        for block in range(len(out)):
            bits, external_field, log_odds = blocks.bits[block], blocks.external_field[block], out[block]
            for row, variable in enumerate(blocks.free):
                external = load_lanes(external_field, variable, width)
                store_lanes(log_odds, row, _add_log_odds(external, model, bits, variable))

    return find_log_odds
