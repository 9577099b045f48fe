"""A benchmark's folder: one JSON file for each finished or failed run, from which everything else in it is made."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import filelock

from tabular_rl.archive import atomic_write, check_format
from tabular_rl.bench.plan import Job, run_name
from tabular_rl.bench.provenance import Provenance
from tabular_rl.bench.run import Record

FORMAT = ("run", 2)
"""Version 1 has no record of its code, and its scores and regrets were measured under different objectives."""
_RUNS, _FAILED, _TRACEBACKS = "runs", "failed", "failures.txt"
# filelock may delete its file on release, so that cannot also mark the folder.
_LOCK, _MARKER = ".tabular_rl.lock", ".tabular_rl.benchmark"
_OUTPUTS = ("results.csv", "summary.csv", _TRACEBACKS, "report.html", "tensorboard", _RUNS, _FAILED)


def _is_ours(folder: Path) -> bool:
    """Whether a benchmark has written here. Version 1 left no marker, so its folders go by what they hold."""
    runs, table = folder / _RUNS, folder / "results.csv"
    if (folder / _MARKER).exists() or any(runs.glob("*.json")):
        return True
    if not runs.is_dir() or any(runs.glob("[!.]*")):
        return False
    if table.exists():  # Every run failed, which leaves only the header.
        with table.open("rb") as file:
            return re.fullmatch(rb"env,agent,seed,step,[\w,]*first_step_only\s*", file.read(1000)) is not None
    # It was stopped before any run ended.
    others = {name for name in _OUTPUTS if (folder / name).exists()} - {_RUNS}
    return not others or (others == {"tensorboard"} and any(folder.glob("tensorboard/*/optimum")))


@contextlib.contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Holds the folder for one benchmark at a time. The lock goes with the process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    if not _is_ours(folder) and (foreign := [name for name in _OUTPUTS if (folder / name).exists()]):
        raise ValueError(f"{folder} already has a {foreign[0]} that no benchmark wrote; choose another folder")
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(f"another benchmark is running in {folder}") from None
    with lock:
        yield


def resume(folder: Path, jobs: Sequence[Job], provenance: Provenance) -> dict[str, Record]:
    """Readies a claimed folder for the jobs, and returns the runs that it already holds, by id.

    Raises:
        ValueError: If any stored run is not provably one of the jobs. The folder is then left as it was.
    """
    records, wanted = _read(folder / _RUNS), {job.id: job for job in jobs}
    for name, record in records.items():
        if record["version"] < FORMAT[1]:
            objection = "was made by an earlier release, which defined scores and regret otherwise"
        elif name not in wanted:
            objection = "is not in this benchmark"
        else:
            objection = provenance.objection(wanted[name], record) or ""
        if objection:
            raise ValueError(
                f"{folder} holds different settings: its run {run_name(record['settings'])} {objection}; "
                "choose another folder, or delete this one to start again"
            )
    (folder / _MARKER).touch()
    (folder / _RUNS).mkdir(exist_ok=True)
    # A failure counts until its run has been made again, unless that run is no longer wanted.
    for path in list((folder / _FAILED).glob("*.json")):
        if path.stem in records or path.stem not in wanted:
            path.unlink()
    return records


def write_record(folder: Path, job: Job, record: Record) -> None:
    """Stores a finished run, or the `error` of a failed one."""
    has_failed = "error" in record
    home = folder / (_FAILED if has_failed else _RUNS)
    home.mkdir(exist_ok=True)
    with atomic_write(home / f"{job.id}.json") as file:
        file.write(json.dumps({"kind": FORMAT[0], "version": FORMAT[1], **record}).encode())
    if not has_failed:
        (folder / _FAILED / f"{job.id}.json").unlink(missing_ok=True)


def write_tracebacks(folder: Path, failures: Mapping[str, str]) -> None:
    """Writes `failures.txt` for people to read, or removes it if nothing failed."""
    if failures:
        with atomic_write(folder / _TRACEBACKS) as file:
            file.write("\n".join(f"{name}\n{text}" for name, text in failures.items()).encode(errors="replace"))
    else:
        (folder / _TRACEBACKS).unlink(missing_ok=True)


def _read(home: Path) -> dict[str, Record]:
    records = {}
    for path in sorted(home.glob("*.json")):
        try:
            record = dict(json.loads(path.read_bytes()))
        except FileNotFoundError:  # A failed run that a running benchmark has just made again.
            continue
        except (ValueError, TypeError):
            raise ValueError(f"{path} is damaged; delete it, and that run will be made again") from None
        check_format(path, record, *FORMAT)
        records[path.stem] = record
    return records


def read_records(folder: Path) -> list[Record]:
    """Every finished and failed run."""
    records = list((_read(folder / _FAILED) | _read(folder / _RUNS)).values())
    if len({record["version"] for record in records}) > 1:
        raise ValueError(f"{folder} holds runs of two releases, whose scores and regrets cannot be compared")
    if not (folder / _MARKER).exists() and all(record["version"] == 1 for record in records):
        records += _failures_of_version_1(folder, records)
    return records


def _failures_of_version_1(folder: Path, finished: Sequence[Record]) -> list[Record]:
    """These were kept only in `failures.txt`, each as a line with the run's name and then the traceback."""
    if not (folder / _TRACEBACKS).exists():
        return []
    text = (folder / _TRACEBACKS).read_text("utf-8")
    _, *pieces = re.split(r"^(\S.* on .*), seed (\d+)\n", text, flags=re.MULTILINE)
    envs = {record["settings"]["env"] for record in finished}
    finished_names = {run_name(record["settings"]) for record in finished}
    failures = []
    for names, seed, error in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        env = next((env for env in envs if names.endswith(f" on {env}")), names.rpartition(" on ")[2])
        settings = {"env": env, "agent": names.removesuffix(f" on {env}"), "seed": int(seed)}
        if run_name(settings) not in finished_names:
            failures.append({"settings": settings, "error": error})
    return failures
