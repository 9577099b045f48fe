"""Real processes, killed on the way."""

import contextlib
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tabular_rl import benchmark
from tabular_rl.bench import load_results

STEPS, SEEDS = 4_000_000, 10
COMMAND = [
    "tabular_rl",
    "bench",
    "--env",
    "FrozenLake-v1",
    "--agent",
    "q-learning",
    "--out",
    "out",
    f"--steps={STEPS}",
    f"--seeds={SEEDS}",
]


@pytest.fixture(scope="module")
def expected():
    return benchmark("FrozenLake-v1", "q-learning", STEPS, SEEDS, workers=1).curves


@pytest.fixture
def launch():
    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-m", *arguments], **options))
            stack.callback(process.kill)
            return process

        yield start


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def stored():
    return {path: path.stat().st_mtime_ns for path in Path("out/runs").glob("*.json")}


def assert_complete(expected):
    pd.testing.assert_frame_equal(load_results("out").curves, expected, check_exact=True)
    assert len(pd.read_csv("out/results.csv")) == len(expected)
    for seed in range(SEEDS):
        events = EventAccumulator(f"out/tensorboard/FrozenLake-v1/q-learning/seed_{seed}").Reload().Scalars("exact/gap")
        assert [event.step for event in events] == sorted(set(expected.step))


@pytest.mark.parametrize("interruption", [signal.SIGKILL, signal.SIGINT])
def test_the_same_command_finishes_what_is_missing(launch, expected, interruption):
    first = launch(*COMMAND, "--workers=2", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(stored)
    workers = psutil.Process(first.pid).children(recursive=True)
    first.send_signal(interruption)
    assert first.wait(30) != 0
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers))
    before = stored()
    assert 0 < len(before) < SEEDS
    assert launch(*COMMAND, "--workers=2").wait(120) == 0
    assert before.items() < stored().items()
    assert_complete(expected)


def test_a_dask_cluster_that_loses_a_worker(launch, expected):
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    launch("distributed.cli.dask_scheduler", *local, "--port", "0", "--scheduler-file", "scheduler.json")
    wait_until(lambda: Path("scheduler.json").exists() and Path("scheduler.json").read_text().endswith("}"))
    address, workers = json.loads(Path("scheduler.json").read_text())["address"], []
    for name in ("one", "two"):
        Path(name).mkdir()
        workers.append(launch("distributed.cli.dask_worker", address, *local, "--nthreads=1", "--no-nanny", cwd=name))
    bench = launch(*COMMAND, "--scheduler", address)
    wait_until(lambda: len(stored()) >= 3)
    workers[0].kill()
    assert len(stored()) < SEEDS
    assert bench.wait(120) == 0
    assert_complete(expected)
    assert not list(Path("two").iterdir())
