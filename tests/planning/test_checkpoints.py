"""A solve that is stopped goes on from its checkpoint, and any other file is left alone."""

from pathlib import Path

import numpy as np
import pytest

from tabular_rl import Average, Discounted, FiniteHorizon, Total, from_step, io, solve
from tabular_rl.archive import read_arrays, write_archive
from tabular_rl.envs import from_gymnasium
from tabular_rl.planning import ConvergenceError
from tabular_rl.planning.core import checkpoint
from tabular_rl.planning.core.monitor import Monitor
from tabular_rl.planning.horizon import backward_induction

FILE = Path("state.npz")


def descend(height, effort, slip):
    return min(max(height - effort + slip, 0), 39), -1.0 - 0.4 * effort * effort * (height % 3)


@pytest.fixture(scope="module", params=["table", "on demand"])
def mdp(request):
    if request.param == "table":
        return from_gymnasium("FrozenLake8x8-v1")
    return from_step(descend, 40, 4, [0.5, 0.3, 0.2], terminal=[0], max_memory=0)


def interrupt_after(iterations, monkeypatch):
    step = Monitor.step

    def interrupted(monitor, *arguments, **options):
        step(monitor, *arguments, **options)
        if monitor.checkpoint is not None and monitor.iterations >= iterations:
            raise KeyboardInterrupt

    monkeypatch.setattr(Monitor, "step", interrupted)


@pytest.mark.parametrize(
    ("objective", "method", "iterations"),
    [
        (Discounted(0.95), "value_iteration", 30),
        (Discounted(0.99), "policy_iteration", 2),
        (FiniteHorizon(30, 0.99), "policy_iteration", 13),
        (Total(), "policy_iteration", 1),
        (Average(), "policy_iteration", 1),
    ],
    ids=str,
)
def test_an_interrupted_solve_resumes(mdp, objective, method, iterations, monkeypatch):
    monkeypatch.setattr(backward_induction, "_WORK_PER_CALL", 1)
    expected = solve(mdp, objective, method=method)
    with monkeypatch.context() as patch:
        interrupt_after(iterations, patch)
        with pytest.raises(KeyboardInterrupt):
            solve(mdp, objective, method=method, checkpoint=FILE)
    assert read_arrays(FILE)[1]["values"].shape == (mdp.n_states,)

    best = solve(mdp, objective, method=method, checkpoint=FILE)
    assert np.abs(best.values - expected.values).max() <= best.error_bound + expected.error_bound < 1e-8
    if iterations > 2:
        assert best.iterations == pytest.approx(expected.iterations - iterations, abs=2)
    if objective.horizon:
        assert best.error_bound == pytest.approx(expected.error_bound, rel=1e-9, abs=0)
        assert (best.policy.actions == expected.policy.actions).all()
        assert (best.q_values == expected.q_values).all()
    again = solve(mdp, objective, method=method, checkpoint=FILE)
    assert (again.values, again.iterations <= best.iterations) == (pytest.approx(best.values), True)
    assert [path.name for path in Path().iterdir()] == [FILE.name]


def test_it_is_written_on_the_way_and_at_the_iteration_limit(forest, monkeypatch):
    written = []
    monkeypatch.setattr(checkpoint, "_SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setattr(checkpoint, "_WAIT_PER_WRITE", 0)
    monkeypatch.setattr(
        checkpoint, "write_archive", lambda *arguments: written.append(arguments[-1].get("values", [0])[-1])
    )
    with pytest.raises(ConvergenceError):
        solve(forest, method="value_iteration", max_iterations=1, checkpoint=FILE)
    assert written == pytest.approx([0, 4, 4 + 0.9 * 0.9 * 4])


def assert_refused(mdp, objective, message):
    before = FILE.read_bytes()
    with pytest.raises(ValueError, match=message):
        solve(mdp, objective, checkpoint=FILE)
    assert FILE.read_bytes() == before


def test_another_model_or_objective_is_refused(forest):
    solve(forest, FiniteHorizon(3), checkpoint=FILE)
    assert_refused(forest.replace(rewards=2 * forest.rewards), FiniteHorizon(3), "another model")
    for other in (FiniteHorizon(4), FiniteHorizon(3, 0.5), FiniteHorizon(3, terminal_values=[0, 0, 1]), Average()):
        assert_refused(forest, other, "another objective")


def test_other_files_are_refused(forest):
    for text in ("", "my notes"):
        FILE.write_text(text)
        assert_refused(forest, None, "not an .npz")
    io.save(forest, FILE)
    assert_refused(forest, None, "not a saved checkpoint")


@pytest.mark.parametrize(
    "damage",
    [
        {"actions": np.array([0, 0, 2])},
        {"actions": np.array([0, 0, 1])},
        {"actions": np.zeros(3)},
        {"actions": np.zeros((1, 3), int)},
        {"values": np.zeros(4)},
        {"values": np.full(3, np.nan)},
        {"more": np.zeros(1)},
    ],
)
def test_damaged_arrays_are_refused(forest, damage):
    masked = forest.replace(action_mask=[[True, True], [True, True], [True, False]])
    solve(masked, checkpoint=FILE)
    header, arrays = read_arrays(FILE)
    write_archive(FILE, "checkpoint", 1, header, arrays | damage)
    assert_refused(masked, None, "damaged")


def test_bad_arguments_fail_before_the_solve(forest):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        solve(forest, checkpoint="nowhere/state.npz", max_iterations=1)
    with pytest.raises(TypeError, match="path of a file"):
        solve(forest, checkpoint=True)
    with pytest.raises(ValueError, match="trace"):
        solve(forest, checkpoint=FILE, trace=True)
