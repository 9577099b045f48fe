"""Tells rows of probabilities that miss 1 by rounding from those that have lost or repeated an outcome.

No fixed tolerance can do that: a lost outcome of probability 1e-6 and reward -1e9 changes a value by 1,000. So a row
may miss 1 only by what the precision of its own numbers explains. Transitions, start distributions and policies all
follow this rule.
"""

import numpy as np

from tabular_rl.arrays import Bools, Floats, Ints
from tabular_rl.jit import in_threads, inline, kernel
from tabular_rl.model.building.decimals import Decimals

SUM_TOLERANCE = 1e-5
"""The most that rounding ever excuses, except in equal shares. Long rows that were normalised in float32 need it."""

_FLOAT32_EPS = float(np.finfo(np.float32).eps)
# What subtracting a few dozen probabilities from 1 can leave behind in double precision.
_NOISE = 1e-14
# Special functions and matrix exponentials in double precision are good to about this.
DOUBLE_PRECISION_ERROR = 1e-12
# A number with fewer significant digits, such as 0.25 or 1e-6, was more likely chosen than rounded.
_ROUNDED_DIGITS = 4
# A float32 nearly always prints with at least this many.
_FLOAT32_DIGITS = 6
# Rounding to fewer than six places could hide an outcome as large as those that people write down.
_COARSEST_UNIT = 1.5e-6
# Equal shares may be rounded to two places, at which six or seven of them miss 1 by 0.02.
_COARSEST_UNIT_OF_EQUAL_SHARES = 0.01
_LARGEST_MISS_OF_EQUAL_SHARES = 0.0201


def remove_negative_noise(probability: Floats) -> Floats:
    """Sets to 0, in place, what is negative only by rounding, as `1 - 0.8 - 0.2` is in double or single precision."""
    negative = np.nonzero(probability < 0)
    values = probability[negative]
    is_float32 = values.clip(min=-1).astype(np.float32) == values
    lowest = np.where(is_float32, -2 * _FLOAT32_EPS, -_NOISE)
    probability[negative] = np.where(values >= lowest, 0.0, values)
    return probability


def unexplained_sums(start: Ints, probability: Floats, total: Floats, checked: Bools) -> Bools:
    """Which of the `checked` rows miss 1 by more than rounding explains.

    Args:
        start: Row `r` holds the entries `start[r]` to `start[r + 1]`.
        probability: The entries. None is negative in a checked row.
        total: Each row's sum.
        checked: A boolean for each row.
    """
    faulty = checked & ~_is_near_one(total, DOUBLE_PRECISION_ERROR)
    if not faulty.any():
        return faulty
    in_threads(_excuse_binary_rounding, len(total), len(probability), start, probability, total, faulty)
    if not faulty.any():
        return faulty

    miss, lengths = np.abs(total - 1), np.diff(start)
    near = faulty & (miss <= _LARGEST_MISS_OF_EQUAL_SHARES)
    if near.any():
        entries = probability[np.repeat(near, lengths)]
        rows = np.repeat(np.arange(near.sum()), lengths[near])
        numbers = Decimals.of(entries[entries > 0], rows[entries > 0])
        faulty[near] = ~_is_rounded_text(numbers, miss[near])
    return faulty


def unexplained_rows(table: Floats, total: Floats, *, excused: float = DOUBLE_PRECISION_ERROR) -> Bools:
    """As `unexplained_sums`, for the rows of a dense table. A miss of up to `excused` needs no explanation."""
    checked = ~_is_near_one(total, excused)
    if not checked.any():
        return checked
    start = np.arange(len(table) + 1) * table.shape[1]
    return unexplained_sums(start, table.reshape(-1), total, checked)


def sum_complaint(total: float) -> str:
    """The end of a sentence that begins with "the probabilities"."""
    return (
        f"sum to {total:.13g}, not 1, which rounding does not explain; look for a lost or repeated outcome, "
        "or pass rescale=True (--rescale) to divide them by their sum"
    )


def _is_near_one(total: Floats, tolerance: float) -> Bools:
    """False for a NaN."""
    miss = total - 1
    return np.asarray(np.abs(miss, out=miss) <= tolerance)


@inline()
def _float32_error(lengths: Ints) -> Floats:
    """What normalising in single precision leaves: the errors of a sum grow as the root of its length."""
    error: Floats = np.minimum((2 + np.sqrt(lengths)) * _FLOAT32_EPS, SUM_TOLERANCE)
    return error


def _is_rounded_text(numbers: Decimals, miss: Floats) -> Bools:
    """For each row, whether writing its numbers as decimals explains the miss."""
    equal = _are_equal_shares(numbers, miss)
    explained = equal.copy()
    for by_itself, like_the_others in (_as_rounded_decimals(numbers, miss), _as_printed_float32(numbers, miss)):
        # In a large table that was plainly rounded, a few rows will look exact by chance.
        is_the_rule = (by_itself & ~equal).sum() > (~by_itself & ~equal).sum()
        explained |= by_itself | (like_the_others & is_the_rule)
    return explained


def _are_equal_shares(numbers: Decimals, miss: Floats) -> Bools:
    """Rows such as 0.333 three times. 0.01 written 99 times has lost a whole share, so it is not one."""
    share = numbers.row_max(numbers.value)
    is_equal = share == numbers.row_min(numbers.value)
    unit = numbers.row_min(numbers.unit).clip(max=_COARSEST_UNIT_OF_EQUAL_SHARES)
    is_nearest = np.abs(share - 1 / numbers.lengths) <= unit / 2 + _NOISE
    return np.asarray(is_equal & is_nearest & (miss < share / 2))


def _as_rounded_decimals(numbers: Decimals, miss: Floats) -> tuple[Bools, Bools]:
    """The rows that rounding to many places explains: by themselves, and if their short numbers were rounded too."""
    to_fixed_places = numbers.row_min(numbers.unit)[numbers.row]
    to_fixed_digits = 10.0 ** (numbers.exponent - numbers.row_max(numbers.digits)[numbers.row] + 1)
    unit = np.maximum(to_fixed_places, to_fixed_digits)
    is_long = (numbers.digits >= _ROUNDED_DIGITS) & (unit < _COARSEST_UNIT)

    # The comparisons are strict, with room for noise, since two halves of a unit make a whole lost one.
    miss = miss + _NOISE
    is_small = miss < SUM_TOLERANCE
    by_itself = is_small & (miss < numbers.row_sum(unit * is_long) / 2)
    usual_unit = np.median(numbers.row_max(unit * is_long)[by_itself]) if by_itself.any() else 0.0
    return by_itself, is_small & (miss < numbers.lengths * usual_unit / 2)


def _as_printed_float32(numbers: Decimals, miss: Floats) -> tuple[Bools, Bools]:
    """The rows that could be float32 numbers after printing: those that show it by their length, and all of them."""
    error = np.abs(numbers.value - numbers.value.astype(np.float32))
    is_misprint = error > 0.501 * numbers.unit  # Printing is off by half a unit at most; the rest allows for noise.
    could_be = (numbers.row_sum(is_misprint) == 0) & (miss <= _float32_error(numbers.lengths))
    # Any short decimal is how some float32 prints, and one long number is what a lost outcome leaves behind.
    has_long_numbers = numbers.row_sum(numbers.digits >= _FLOAT32_DIGITS) >= 2
    is_fine_enough = numbers.row_min(numbers.unit) < _FLOAT32_EPS / 2
    return could_be & has_long_numbers & is_fine_enough, could_be


@kernel()
def _excuse_binary_rounding(
    first: int, stop: int, start: Ints, probability: Floats, total: Floats, faulty: Bools
) -> None:
    """Clears `faulty` where the precision of a row's numbers, double or single, explains its sum."""
    for row in range(first, stop):
        if faulty[row]:
            wider = 0
            for entry in range(np.uint64(start[row]), np.uint64(start[row + 1])):
                wider += np.float64(np.float32(probability[entry])) != probability[entry]
            miss, length = abs(total[row] - 1), start[row + 1] - start[row]
            faulty[row] = not (miss <= length * _NOISE or (wider == 0 and miss <= _float32_error(length)))
