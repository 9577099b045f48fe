"""Runs jobs on a Dask cluster. Rows and records come back over its connections, so no disk is shared."""

import functools
import queue
import uuid
from collections.abc import Generator, Sequence
from typing import Any

from tabular_rl.bench.parcels import Event, execute_packed, packed
from tabular_rl.bench.plan import Job
from tabular_rl.bench.run import Record


def _run_on_worker(parcel: list[bytes], job_id: str, topic: str) -> Record:
    from distributed import get_worker

    return execute_packed(parcel, lambda row: get_worker().log_event(topic, {"job": job_id, "row": row}))


def on_cluster(jobs: Sequence[Job], address: str) -> Generator[Event, None, None]:
    """Dask itself reruns the jobs of a lost worker."""
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ModuleNotFoundError("a scheduler needs the cluster extra: pip install 'dask[distributed]'") from None
    events, by_id, topic = queue.SimpleQueue[Event](), {job.id: job for job in jobs}, f"tabular_rl-{uuid.uuid4().hex}"

    def finish(job: Job, future: Any) -> None:
        try:
            events.put((job, "done", future.result()))
        except BaseException as error:
            events.put((job, "done", {"error": repr(error)}))

    with Client(address, timeout=10, set_as_default=False) as client:
        client.subscribe_topic(topic, lambda event: events.put((by_id[event[1]["job"]], "row", event[1]["row"])))
        futures = [
            client.submit(_run_on_worker, packed(job), job.id, topic, key=f"run-{job.id}-{topic}", priority=-place)
            for place, job in enumerate(jobs)
        ]
        for job, future in zip(jobs, futures, strict=True):
            future.add_done_callback(functools.partial(finish, job))
        unfinished = len(jobs)
        while unfinished:
            job, kind, content = events.get()
            unfinished -= kind == "done"
            yield job, kind, content
