"""Checkpoints of every format version must resume. Never regenerate them."""

import shutil
from pathlib import Path

import pytest

from tabular_rl import Discounted, FiniteHorizon, solve
from tabular_rl.io import load

FORMATS = Path(__file__).parent


@pytest.mark.parametrize(
    ("name", "objective", "iterations"),
    [("checkpoint.npz", Discounted(0.95), 1), ("checkpoint_horizon.npz", FiniteHorizon(6), 2)],
)
def test_a_checkpoint_spares_the_iterations_that_it_holds(name, objective, iterations):
    mdp = load(FORMATS / "1/model.npz")
    resumed = solve(mdp, objective, method="value_iteration", checkpoint=shutil.copy(FORMATS / "2" / name, name))
    fresh = solve(mdp, objective, method="value_iteration")
    assert resumed.values == pytest.approx(fresh.values)
    assert resumed.iterations <= iterations < fresh.iterations
