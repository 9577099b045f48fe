"""Timing a solver, and the long-lived process that does so for a peer."""

import ctypes
import multiprocessing
import os
import signal
import time
import warnings
from functools import partial
from typing import NamedTuple

import models
from scipy import sparse
from timing import peak_megabytes

from race import solvers

# A solve is repeated at least twice, and then for about this long, but no more often than this.
SECONDS_OF_REPEATS, MOST_REPEATS = 0.3, 30


class Times(NamedTuple):
    from_arrays: float
    solve: float
    extra_megabytes: float


def timed(call, *arguments):
    start = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - start, result


def best_times(build, solve):
    """The best of the repeats of `solve(build())`. Each builds afresh, since solvers remember their last answer."""
    ctypes.CDLL(None).malloc_trim(0)  # Or memory that was freed earlier would hide what the solver needs.
    megabytes_before = peak_megabytes(reset=True)
    totals, solves = [], []
    while len(totals) < 2 or (sum(totals) < SECONDS_OF_REPEATS and len(totals) < MOST_REPEATS):
        to_build, built = timed(build)
        solves.append(timed(solve, built)[0])
        totals.append(to_build + solves[-1])
        del built
    return Times(min(totals), min(solves), peak_megabytes() - megabytes_before)


def in_fork(call, most_seconds):
    """What `call` returns in a copy of this process, or `None` if it fails or takes too long. A limit of 0 is none."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run():
        signal.setitimer(signal.ITIMER_REAL, most_seconds)  # The alarm ends the process, even inside compiled code.
        result = call()
        signal.setitimer(signal.ITIMER_REAL, 0)
        sender.send(result)

    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return None
    finally:
        process.join()


class Worker:
    """Lives in a peer's process. Solves run in forks of it, so cutting one off loses neither imports nor models."""

    def warm_up(self, peer):
        """Imports and compiles. Only QuantEcon solves, since the others keep threads or flags that forks inherit."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Peers print warnings, which would break the table.
        warnings.filterwarnings("ignore", "infinite horizon")  # QuantEcon's, for a horizon with no discount.
        for model in (models.grid(5, 0.9), models.dense(5, 3, 0.9)):
            self.load(model)
            for setting in solvers.settings_for(model):
                if setting.peer == peer:
                    solve = setting.build(model, self.pairs)
                    if peer == "QuantEcon":
                        solve(1e-3, **setting.options)

    def load(self, model):
        self.model, self.built = model, {}
        self.pairs = solvers.allowed_pairs(model) if sparse.issparse(model.transitions) else None

    def build(self, setting):
        """The seconds that it takes to make the setting's form of the model, which settings share."""
        if setting.build not in self.built:
            self.built[setting.build] = timed(setting.build, self.model, self.pairs)
        return self.built[setting.build][0]

    def solve_once(self, setting, epsilon, most_seconds):
        """The seconds and the answer."""
        solve = partial(self.built[setting.build][1], epsilon, **setting.options)
        return in_fork(partial(timed, solve), most_seconds)

    def repeat(self, setting, epsilon):
        build = partial(setting.build, self.model, self.pairs)
        return in_fork(partial(best_times, build, lambda solve: solve(epsilon, **setting.options)), most_seconds=0)


WORKER = Worker()


def call_worker(method, *arguments):
    """The task to submit to a peer's process."""
    return method(WORKER, *arguments)
