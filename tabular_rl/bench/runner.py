"""`benchmark`: plans the runs, makes those that are missing, and writes the results."""

import contextlib
import functools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tabular_rl import jit
from tabular_rl.archive import PathLike
from tabular_rl.bench import store
from tabular_rl.bench.board import Board
from tabular_rl.bench.cluster import on_cluster
from tabular_rl.bench.isolation import keeping_additions
from tabular_rl.bench.plan import Job, plan
from tabular_rl.bench.processes import in_processes
from tabular_rl.bench.provenance import Provenance
from tabular_rl.bench.results import BenchmarkError, Results
from tabular_rl.bench.run import Record, execute
from tabular_rl.checks import whole_number
from tabular_rl.model import Objective
from tabular_rl.monitor import progress_bar

Handler = Callable[[Job, str, Record], None]
"""Takes a job, "row" or "done", and the row or the record."""


def benchmark(
    envs: Any,
    agents: Any,
    steps: int,
    seeds: int | Sequence[int] = 5,
    out: PathLike | None = None,
    *,
    checkpoints: int = 20,
    objective: Objective | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
) -> Results:
    """Trains every agent on every environment with every seed, and grades it exactly along the way.

    Args:
        envs: Ids, files, `MDP`s or environments, in a list or in a dict by label.
        agents: Names, or classes or functions to call as `(env, seed=...)`, likewise. In either, settings are written
            `"q-learning(epsilon=0.1, step_size=grid(0.1, 0.5))"` or `{"name": ..., "epsilon": 0.1, "grid": {...}}`.
        steps: Environment steps in each run.
        seeds: How many, or which. The numbers depend on the seeds and labels, never on the workers.
        out: A folder for the runs, `results.csv`, `report.html` and `tensorboard/`. Calling again makes only the runs
            that are missing.
        checkpoints: How often to grade a run, besides at step 0.
        objective: The graded objective; by default the one that `grade` uses for each model.
        workers: Local processes; by default one for each core. With 1, runs stay in this process.
        scheduler: The address of a Dask scheduler to run on instead.
        progress: Whether to show a progress bar; by default only on a terminal.

    Raises:
        ValueError: Before anything runs, if a setting is wrong, a model cannot be graded, or `out` holds a run that is
            not provably one of these.
        BenchmarkError: If any run failed, after all the others have finished. It carries the `results`.
    """
    workers = jit.thread_count() if workers is None else whole_number("workers", workers)
    jobs = plan(envs, agents, steps, seeds, checkpoints, objective, is_stored=out is not None)
    with contextlib.ExitStack() as stack:
        folder = None
        if out is not None:
            stack.enter_context(store.claimed(Path(out)))
            folder = _Folder(Path(out), jobs)
        records = {} if folder is None else folder.found
        with contextlib.closing(_Progress(jobs, records, show=progress)) as bar:

            def handle(job: Job, kind: str, content: Record) -> None:
                bar.advance(job, content["step"] if kind == "row" else job.steps)
                if kind == "done":
                    records[job.id] = content = {"settings": job.settings} | content
                if folder is not None:
                    folder.take(job, kind, content)

            _run_all([job for job in jobs if job.id not in records], workers, scheduler, handle)
        jobs = _by_env_and_agent(jobs)
        results = Results([records[job.id] for job in jobs], None if out is None else Path(out))
        if folder is not None:
            folder.finish(results, jobs)
    if results.failures:
        raise BenchmarkError(results)
    return results


def _by_env_and_agent(jobs: list[Job]) -> list[Job]:
    cells = dict.fromkeys((job.task, job.agent) for job in jobs)
    places = {cell: place for place, cell in enumerate(cells)}
    return sorted(jobs, key=lambda job: places[job.task, job.agent])


class _Progress:
    """A bar of all the jobs' steps."""

    def __init__(self, jobs: list[Job], finished: dict[str, Record], *, show: bool | None) -> None:
        self._steps = {job.id: job.steps if job.id in finished else 0 for job in jobs}
        total, done = sum(job.steps for job in jobs), sum(self._steps.values())
        self._bar = progress_bar(total, "benchmark", show=show, initial=done, unit="step", unit_scale=True)

    def advance(self, job: Job, step: int) -> None:
        """A job that was restarted repeats its steps, which count only once."""
        if step > self._steps[job.id]:
            self._bar.update(step - self._steps[job.id])
            self._steps[job.id] = step

    def close(self) -> None:
        self._bar.close()


class _Folder:
    """Writes all that goes into a claimed folder.

    Attributes:
        found: The finished runs that it already held, by id.
    """

    def __init__(self, path: Path, jobs: list[Job]) -> None:
        self._path, self._provenance = path, Provenance({job.agent for job in jobs})
        self.found = store.resume(path, jobs, self._provenance)
        self._board = Board(path / "tensorboard")
        self._board.keep_only({job: self.found[job.id]["rows"] for job in jobs if job.id in self.found})

    def take(self, job: Job, kind: str, content: Record) -> None:
        # A cluster may deliver a record before its rows.
        for row in [content] if kind == "row" else content.get("rows", ()):
            self._board.add_row(job, row)
        if kind == "done":
            store.write_record(self._path, job, self._provenance.stamped(job, content))

    def finish(self, results: Results, jobs: list[Job]) -> None:
        from tabular_rl.bench.report import write_report

        results.write_tables(self._path)
        store.write_tracebacks(self._path, results.failures)
        write_report(results, jobs, self._path / "report.html", self._board)


def _run_all(jobs: list[Job], workers: int, scheduler: str | None, handle: Handler) -> None:
    if jobs and scheduler is not None:
        with contextlib.closing(on_cluster(jobs, scheduler)) as events:
            for event in events:
                handle(*event)
        return
    if min(workers, len(jobs)) > 1:
        jobs = _run_in_workers(jobs, min(workers, len(jobs)), handle)
    with keeping_additions():
        for job in jobs:
            handle(job, "done", execute(job, functools.partial(handle, job, "row")))


def _run_in_workers(jobs: list[Job], workers: int, handle: Handler) -> list[Job]:
    """Returns the jobs that only this process can run, because a worker would import other code or data for them."""
    left: list[Job] = []
    with contextlib.closing(in_processes(jobs, workers)) as events:
        for job, kind, content in events:
            if "differs" not in content:
                handle(job, kind, content)
                continue
            if not left:
                logging.getLogger(__name__).warning(
                    "a worker cannot import %s as it is here, so the runs that use it stay in this process",
                    content["differs"],
                )
            left.append(job)
    return left
