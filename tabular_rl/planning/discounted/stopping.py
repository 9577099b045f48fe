"""The stopping rule: how small the residuals' span must become. `iteration.py` says what that proves."""

import math

from tabular_rl.planning.core.problem import EPS
from tabular_rl.planning.discounted.approximation import Approximation, Residuals

# Even the nearest doubles to the true values leave residuals of a few roundings of the values' size, and each residual
# is widened by its own rounding error. These multiples of the two are safely within reach.
_FLOOR_IN_VALUE_ROUNDINGS = 32
_FLOOR_IN_RESIDUAL_ERRORS = 8
# The share of `tol` that is kept for rounding the returned values, in roundings of their size.
_FINAL_ROUNDINGS = 4
# At discount 1, a policy that chases gains of fewer roundings than this ends up cycling almost for ever.
_LEAST_GAIN_IN_ROUNDINGS = 8
# Values that converge to 0 would shrink the floor without end, so their size counts as this share of what it first was.
_LEAST_SHARE_OF_FIRST_SIZE = 1e-3

PATIENCE = 8
"""A span near the floor wavers with rounding. After this many iterations without a new low, none is expected."""
NEAR_FLOOR = 1e4
"""A span within this multiple of the floor may be rounding that the chain has magnified."""


def effective_horizon(discount: float) -> float:
    """What turns a span into an error bound. At discount 1 there is no such factor, and the span itself is tested."""
    return 1 / (1 - discount) if discount < 1 else 1.0


def midpoint_shift(estimate: Approximation, residuals: Residuals) -> float:
    """The constant that moves the values into MacQueen's interval, to its middle.

    Where episodes can end it is 0: the values lie in the interval already, and those near the end stay accurate.
    """
    if estimate.can_end:
        return 0.0
    return (residuals.low + residuals.high) / 2 * effective_horizon(estimate.discount)


class StoppingRule:
    """Stop when `span / (1 - discount)` is within `tol`, or without a `tol`, when the span is down to rounding.

    Attributes:
        is_met: Whether the last span was at most `target`.
        target: The span at which to stop.
        floor: The span that rounding alone may account for.
        least_gain: What an action must gain, beyond its rounding error, to replace the current one.
    """

    def __init__(self, estimate: Approximation, tol: float | None) -> None:
        self._estimate = estimate
        self._tol = tol
        self._horizon = effective_horizon(estimate.discount)
        self._least_size = max(estimate.largest_residual, _LEAST_SHARE_OF_FIRST_SIZE * estimate.largest_value)
        self._size = self._least_size
        self._least_span = math.inf

        self.is_met = False
        self.target = (tol or 0.0) / self._horizon
        self.floor = 0.0
        self.least_gain = 0.0

    def update(self, residuals: Residuals) -> None:
        """Tests an improvement's residuals. The target moves, because rounding depends on the size of the values."""
        self._size = self._size_of_values(residuals)
        one_rounding = EPS * self._size
        self.floor = _FLOOR_IN_VALUE_ROUNDINGS * one_rounding + _FLOOR_IN_RESIDUAL_ERRORS * residuals.rounding
        if self._tol is None:
            self.target = self.floor
        else:
            self.target = (self._tol - _FINAL_ROUNDINGS * one_rounding) / self._horizon
        self.is_met = residuals.span <= self.target

        self._least_span = min(self._least_span, residuals.span)
        if self._estimate.discount == 1:
            self.least_gain = _LEAST_GAIN_IN_ROUNDINGS * one_rounding

    def _size_of_values(self, residuals: Residuals) -> float:
        """The largest absolute value that the solve would return now."""
        estimate = self._estimate
        if self._least_size == 0:
            self._least_size = _LEAST_SHARE_OF_FIRST_SIZE * estimate.largest_value
        shift = midpoint_shift(estimate, residuals)
        return max(abs(estimate.least + shift), abs(estimate.greatest + shift), self._least_size)

    def explain_failure(self) -> str:
        reached = self._least_span * self._horizon
        wanted = self._tol or self.floor * self._horizon
        return (
            f"with values of size {self._size:.3g}, rounding stops the error bound at {reached:.3g}, "
            f"short of {wanted:.3g}; give a larger tol"
        )


class Stagnation:
    """Counts the iterations since the span last fell below `factor` times its lowest so far."""

    def __init__(self, factor: float) -> None:
        self.iterations = 0
        self._factor = factor
        self._least_span = math.inf

    def update(self, span: float) -> None:
        self.iterations = 0 if span < self._factor * self._least_span else self.iterations + 1
        self._least_span = min(self._least_span, span)
