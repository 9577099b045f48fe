"""Sorts a problem's end components by the sign of their best gain, which decides whether a total exists.

A positive gain pays without limit. A gain of 0 from rewards that cancel, such as +1 and then -1, is turned into rewards
of 0 by potential-based shaping (Ng, Harada and Russell 1999), with the bias as the potential. See docs/bounds.md.
"""

from typing import NamedTuple

import numpy as np

from tabular_rl.arrays import Bools, Floats, frozen
from tabular_rl.planning.core.bellman import advantages
from tabular_rl.planning.core.end_components import end_components
from tabular_rl.planning.core.errors import StateError, renumbered
from tabular_rl.planning.core.graph import states_with
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.precise_bellman import relative_rounding
from tabular_rl.planning.core.problem import EPS, Problem
from tabular_rl.planning.undiscounted.average import solve_average
from tabular_rl.planning.undiscounted.quotient import collapse

# A shaped reward within this multiple of its errors counts as 0. The margin is for rounding the bias to doubles.
_CANCELS_WITHIN_ERRORS = 4


class Loops(NamedTuple):
    """What the end components mean for the total.

    Attributes:
        unbounded: (S,) the states of end components that pay without limit.
        potential: (S,) the bias in end components whose rewards cancel, and 0 elsewhere.
        shaped: The problem whose totals are the original's less `potential`. If that is 0, it is the original itself.
        may_recur: Marks at least the rows of end components.
    """

    unbounded: Bools
    potential: Floats
    shaped: Problem
    may_recur: Bools


def examine_loops(problem: Problem, monitor: Monitor) -> Loops:
    """The signs of the rewards settle most end components. Only those with both signs need their gain computed."""
    potential = np.zeros(problem.n_states)
    pays = (problem.reward > 0) & (problem.ending == 0)
    if not pays.any():
        return Loops(np.zeros(problem.n_states, dtype=bool), potential, problem, problem.allowed)
    component, inside = end_components(problem, problem.allowed)

    def in_component_with(rows: Bools) -> Bools:
        return np.isin(component, component[states_with(problem, inside & rows)])

    unbounded = in_component_with(pays)
    has_both_signs = unbounded & in_component_with(problem.reward < 0)
    if not has_both_signs.any():
        return Loops(unbounded, potential, problem, inside)

    gain, errors, bias = _best_gains(problem, has_both_signs, inside, monitor)
    cancels = np.abs(gain) <= errors
    unbounded[has_both_signs] = gain > errors
    potential[has_both_signs] = np.where(cancels, bias, 0.0)
    if not np.isfinite(potential).all():
        cause = "is in a loop whose rewards cancel, but only after sums beyond double precision; use a discount"
        raise StateError(int(np.argmin(np.isfinite(potential))), cause)
    if not potential.any():
        return Loops(unbounded, potential, problem, inside)
    gain_errors = np.zeros(problem.n_states)
    gain_errors[has_both_signs] = np.where(cancels, errors, 0.0)
    return Loops(unbounded, potential, _shaped(problem, potential, inside, gain_errors), inside)


def _best_gains(problem: Problem, states: Bools, inside: Bools, monitor: Monitor) -> tuple[Floats, Floats, Floats]:
    """For each of the marked states, the best gain within its end component, its error, and the bias."""
    usable = inside & states[problem.owners()]
    # Loops that pay 0 at every step become single states first. Their gain of 0 would hide whether the others lose.
    idle, idle_rows = end_components(problem, usable & (problem.reward == 0))
    no_staying = np.full(idle.max() + 1, -np.inf)
    quotient = collapse(problem, states, usable & ~idle_rows, idle, no_staying)
    with renumbered(quotient.name):
        best = solve_average(quotient.problem, monitor.aside())
    names = quotient.name[states]
    return best.gain[names], best.errors[names], best.bias[names]


def _shaped(problem: Problem, potential: Floats, inside: Bools, gain_errors: Floats) -> Problem:
    """Moves the potential into the rewards. Those of rows `inside` end components become 0 if they are within error."""
    reward, errors = advantages(problem, potential, 1.0)
    cancels = inside & (np.abs(reward) <= _CANCELS_WITHIN_ERRORS * (gain_errors[problem.owners()] + errors))
    # An error that is small beside its own reward counts as a few more roundings, so a huge reward spoils no other.
    relative_error = 2 * float(relative_rounding(problem).max())
    absolute_errors = np.where(errors > relative_error * np.abs(reward), errors, 0.0)
    absolute_errors = np.where(cancels, np.abs(reward) + errors, absolute_errors)
    return problem._replace(
        reward=frozen(np.where(cancels, 0.0, reward)),
        roundings=problem.roundings + round(relative_error / EPS),
        reward_error=float(absolute_errors.max()),
    )
