"""Steps of the proofs in docs/bounds.md, each on a model that needs it."""

import itertools
import re
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tabular_rl import MDP, Average, Discounted, planning, solve
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.core.problem import problem_of
from tabular_rl.planning.undiscounted.path_bound import path_bounds


def from_lines(lines):
    return MDP.from_outcomes(*zip(*lines, strict=True))


def test_the_path_bound_counts_a_long_way_round_that_looks_worse():
    """State 0 ends at once, or pays 0.05 for a way of 100 steps whose values are each 0.001 short of the next."""
    lines = [(0, 0, 0, 1, 0.0, True), (0, 1, 1, 1, -0.05, False)]
    lines += [(state, 0, min(state + 1, 100), 1, 0.001, state == 100) for state in range(1, 101)]
    problem = problem_of(from_lines(lines))
    above, below = path_bounds(problem, np.zeros(101), problem.first_row[:-1], Monitor())
    assert 0.1 <= above.max() <= 0.12
    assert not below.any()


@pytest.mark.parametrize("seed", range(10))
def test_the_path_bound_holds_for_wrong_values(seed):
    rng, states = np.random.default_rng(seed), np.arange(4)
    chances, rewards = rng.dirichlet(np.full(5, 0.5), (4, 2)), rng.normal(size=(4, 2))
    pairs = list(itertools.product(states, range(2), range(5)))
    problem = problem_of(from_lines([(s, a, t % 4, chances[s, a, t], rewards[s, a], t == 4) for s, a, t in pairs]))
    totals = [
        np.linalg.solve(np.eye(4) - chances[states, actions, :4], rewards[states, actions])
        for actions in itertools.product(range(2), repeat=4)
    ]
    values = np.max(totals, axis=0) + rng.normal(scale=0.1, size=4)
    above, below = path_bounds(problem, values, problem.first_row[:-1], Monitor())
    assert np.isfinite([above, below]).all()
    assert (np.max(totals, axis=0) - values <= above).all()
    assert (values - totals[0] <= below).all()


@pytest.mark.parametrize(("prize", "chance", "later"), [(8e11, 0.3, 1e11), (8e11, 0.9, 2e11), (1e12, 0.5, 9e11)])
def test_the_rounding_of_a_huge_reward_hides_no_better_loop(prize, chance, later):
    """State 0 can loop for 1 a step. State 1 can loop for a little more, or take a prize that leads to state 0."""
    lines = [(0, 0, 0, 1, 1.0), (0, 1, 1, 1, -1e14), (1, 1, 1, 1, 1.000001), (2, 0, 0, 1, later)]
    lines += [(1, 0, 2, chance, prize), (1, 0, 0, round(1 - chance, 1), prize)]
    best = solve(from_lines(lines), Average())
    assert np.abs(best.values - 1.000001).max() <= best.error_bound < 1e-9


@pytest.mark.parametrize(("discount", "length"), [(1e-15, 10), (1e-6, 20), (1e-3, 40), (0.1, 120), (0.5, 350)])
def test_a_distant_reward_ties_with_its_worth_paid_at_once(discount, length):
    """Each state of a corridor moves on with probability 1/2. The last state can enter it, or take what it is worth."""
    per_state = Fraction(discount) / (2 - Fraction(discount))
    worth = float(Fraction(discount) * per_state**length)
    lines = [(0, 0, 0, 1, 1.0, True), (length + 1, 0, length, 1, 0.0, False), (length + 1, 1, 0, 1, worth, True)]
    lines += [(state, 0, state - move, 0.5, 0.0, False) for state in range(1, length + 1) for move in (0, 1)]
    best = solve(from_lines(lines), Discounted(discount))
    assert best.q_values[-1, 0] == pytest.approx(worth, rel=1e-10, abs=0)
    assert best.optimal_actions(length + 1) == [0, 1]


def test_the_page_names_code_that_exists():
    page = (Path(__file__).parents[2] / "docs/bounds.md").read_text(encoding="utf-8")
    references = re.findall(r"`([\w/]+\.py):?(\w*)`", page)
    assert len(references) > 30
    for file, name in references:
        source = (Path(planning.__file__).parent / file).read_text(encoding="utf-8")
        assert not name or re.search(rf"\b(def|class) {name}\b", source), f"{file} has no {name}"
