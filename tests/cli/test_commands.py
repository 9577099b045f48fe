import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from tabular_rl import Policy, collect
from tabular_rl.agents import AGENTS
from tabular_rl.cli import main
from tabular_rl.envs import registered_makers
from tabular_rl.envs.hidden import hidden_wear
from tabular_rl.envs.registry import CATALOGUE
from tabular_rl.io import load, save


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize(
    ("flags", "value"),
    [
        ((), 0.7441902878),
        (("--discount", "0.99"), 0.5420259320),
        (("--total",), 14 / 17),
        (("--discount", "1"), 14 / 17),
        (("--average",), 0),
        (("--horizon", "1"), 0),
        (("--discount", "0.99", "--method", "value-iteration"), 0.5420259320),
    ],
)
def test_solve_takes_a_whole_objective_from_its_flags(flags, value):
    document = json.loads(run("solve", "FrozenLake-v1", "--json", *flags).stdout)
    assert (document["value"], document["values"]["0"]) == pytest.approx((value, value), abs=1e-9)
    assert document["error_bound"] < 1e-9
    assert flags or len(document["policy"]["0"]) == 100


def test_solve_resumes_from_a_checkpoint():
    command = ("solve", "FrozenLake-v1", "--json", "--checkpoint", "lake.npz", "--method", "value-iteration")
    run(*command, "--discount", "0.99")
    # A solve from nothing would stop far short of this.
    assert json.loads(run(*command, "--discount", "0.99", "--tol", "1").stdout)["error_bound"] < 1e-9
    assert "another objective" in run(*command, "--total", status=1).stderr


def test_solve_a_file(forest):
    save(forest, "my forest (1).csv")
    assert json.loads(run("solve", "my forest (1).csv", "--json").stdout)["policy"] == dict.fromkeys(
        forest.state_labels, "wait"
    )
    assert "old    33.484  wait" in run("solve", "my forest (1).csv", "--save", "policy.csv", "--plot").stdout
    assert Path("solution.png").exists()
    assert pd.read_csv("policy.csv").value[0] == pytest.approx(26.244)


def test_bench_from_a_toml_file(forest):
    Path("study").mkdir()
    save(forest, "study/forest.npz")
    Path("study/bench.toml").write_text(
        'envs = ["forest.npz"]\nsteps = 500\nseeds = 9\ndiscount = 0.5\n'
        '[[agents]]\nname = "sarsa"\nepsilon = "linear(1, 0, 99)"\ngrid = { step_size = [0.1, 0.2] }\n'
    )
    assert (
        "tensorboard --logdir 'my runs/tensorboard'"
        in run("bench", "study/bench.toml", "--seeds=1", "--workers=1", "--out=my runs").stdout
    )
    assert (
        pd.read_csv("my runs/summary.csv")[["env", "seeds", "objective"]].values.tolist()
        == [["forest.npz", 1, "Discounted(discount=0.5)"]] * 2
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("solve FrozenLak-v1", "did you mean 'FrozenLake-v1'"),
        ("solve missing.csv", "missing.csv: No such file"),
        ("solve book.xlsx", "save a spreadsheet as CSV"),
        ("solve tabular_rl/Forest-v0 --total", "without end"),
        ("solve Taxi-v4 --discount 2", "from 0 to 1"),
        ("solve Taxi-v4 --tol 1e-30", "larger tol"),
        ("solve Taxi-v4 --save file/policy.csv", "file/policy.csv: Not a directory"),
        ("solve tabular_rl/TabularMDP-v0", "give either"),
        ("solve Taxi-v4 --terminal 3", "terminal"),
        ("bench --env Taxi-v4 --agent sarsa --out file/runs", "Not a directory"),
        ("bench --env Taxi-v4 --agent sarsa --steps 0", "steps"),
        ("bench typo.toml", "did you mean 'seeds'"),
        ("bench imports.toml", "would import a module"),
        ("solve FrozenLake-v1(map_name='5x5')", "KeyError: '5x5'"),
        ("fit file.csv", "No such file"),
    ],
)
def test_a_users_mistake_gets_one_line(arguments, message):
    Path("file").touch()
    Path("typo.toml").write_text("seed = 3")
    Path("imports.toml").write_text('envs = ["antigravity:Env-v0"]')
    error = run(*arguments.split(), status=1).stderr
    assert message in error
    assert error.count("\n") == 1


def test_list():
    listed = run("list").stdout
    assert all(name in listed for name in (*AGENTS, *CATALOGUE, "Taxi-v4"))


def test_fit():
    env = hidden_wear()
    save(env.hide(collect(env.revealed, Policy.uniform(env.revealed), episodes=100, seed=0))[0], "steps.csv")
    printed = run("fit", "steps.csv", "--model", "regime", "--out", "fitted").stdout
    assert "Found a hidden bit for each step" in printed
    assert "state running, action fast" in printed
    assert Path("fit.png").exists()
    assert (len(pd.read_csv("fitted/probabilities.csv")), load("fitted/mdp_1.npz").n_states) == (20_000, 2)


def test_heavy_libraries_load_only_when_used():
    code = (
        "import sys, tabular_rl.cli; heavy = {'numba', 'scipy', 'torch', 'pandas', 'matplotlib', 'tensorboard'}\n"
        "print(sorted(heavy & set(sys.modules)))\n"
        "from tabular_rl.agents import QLearning; lake = 'FrozenLake-v1'\n"
        "tabular_rl.grade(lake, QLearning(lake).learn(9)).score\n"
        "print(sorted(heavy & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).splitlines() == ["[]", "['numba', 'scipy']"]


def output_and_modules(*arguments):
    """What a command prints in a new process, and the modules that it has imported by then."""
    code = "import sys; from tabular_rl.cli import main; main(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
    *lines, modules = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).splitlines()
    return lines, modules.split()


@pytest.mark.parametrize("model", ["tabular_rl/Forest-v0(fire=0.2)", "forest.npz"])
def test_solve_imports_no_part_of_bench(model, forest):
    save(forest, "forest.npz")
    lines, modules = output_and_modules("solve", model)
    assert lines[0].startswith("model")
    assert not [name for name in modules if name.startswith("tabular_rl.bench")]
    assert "pandas" not in modules


def test_list_describes_everything_without_torch():
    lines, modules = output_and_modules("list")
    descriptions = {words[0]: words[1:] for words in map(str.split, lines) if words}
    for name in (*AGENTS, *registered_makers(), *registered_makers(hidden=True), "FrozenLake-v1"):
        assert descriptions[name] not in ([], ["None"])
    assert "torch" not in modules


def test_solve_refuses_a_grid():
    assert "not a grid" in run("solve", "tabular_rl/Forest-v0(fire=grid(0.1, 0.2))", status=2).stderr
