"""Finding the peer and setting that are fastest on a model, among those whose answer is right."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import NamedTuple

from race.reference import TOL, Reference
from race.solvers import Setting, settings_for
from race.worker import Worker, call_worker

# The time allowed until some setting has finished. Models are sized for the first; the second is for a slow machine.
TIME_LIMITS = (2.0, 20.0)
# A first run is in a fresh fork, so it may be slower than its repeats by this factor, and by these seconds.
SLACK, SLACK_SECONDS = 1.5, 0.02
# For each figure, this many of the fastest settings are repeated, if they are within the slack. So is any
# that was too quick for one run to rank it.
MOST_FINALISTS = 3
# The epsilon of an unsound method says little about its error, so it may be tightened this many times.
MOST_TIGHTENINGS = 4


class Best(NamedTuple):
    name: str
    seconds: float
    extra_megabytes: float


class Result(NamedTuple):
    from_arrays: Best
    solve: Best
    reference: Reference


class Run(NamedTuple):
    setting: Setting
    epsilon: float
    from_arrays: float
    solve: float


@cache
def process_of(peer):
    process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    process.submit(call_worker, Worker.warm_up, peer).result()
    return process


def ask(peer, method, *arguments):
    return process_of(peer).submit(call_worker, method, *arguments).result()


class Race:
    """Every setting runs once, and is cut off when it can win neither figure. The fastest are then repeated."""

    def __init__(self, model):
        self.model, self.reference, self.runs = model, None, []

    def result(self):
        settings = list(settings_for(self.model))
        for peer in {setting.peer for setting in settings}:
            ask(peer, Worker.load, self.model)
        for time_limit in TIME_LIMITS:
            for setting in settings:
                self.enter(setting, time_limit)
            if self.runs:
                break
        assert self.runs, "no peer gave a right answer in time"
        finalists = {name_of(run): run for figure in ("from_arrays", "solve") for run in self.fastest(figure)}
        times = {
            name: ask(run.setting.peer, Worker.repeat, run.setting, run.epsilon) for name, run in finalists.items()
        }
        from_arrays = [Best(name, each.from_arrays, each.extra_megabytes) for name, each in times.items()]
        solve = [Best(name, each.solve, each.extra_megabytes) for name, each in times.items()]
        return Result(*(min(bests, key=lambda best: best.seconds) for bests in (from_arrays, solve)), self.reference)

    def enter(self, setting, time_limit):
        """Adds a run of the setting, if it is right in time."""
        to_build, epsilon, last_error = ask(setting.peer, Worker.build, setting), TOL, None
        for _ in range(1 + MOST_TIGHTENINGS):
            most_seconds = self.seconds_to_win(to_build) if self.runs else time_limit
            finished = ask(setting.peer, Worker.solve_once, setting, epsilon, most_seconds)
            if finished is None:
                return
            to_solve, answer = finished
            self.reference = self.reference or Reference.solved(self.model, answer.values)
            error = self.reference.error(answer)
            if error <= TOL:
                self.runs.append(Run(setting, epsilon, to_build + to_solve, to_solve))
                return
            if error == last_error:  # The method ignores epsilon.
                return
            last_error = error
            epsilon *= max(1e-3, TOL / error / 2)  # Aims at half of `TOL`, if the error falls with epsilon.

    def seconds_to_win(self, to_build):
        from_arrays, solve = min(run.from_arrays for run in self.runs), min(run.solve for run in self.runs)
        return max(SLACK * from_arrays - to_build, SLACK * solve) + SLACK_SECONDS

    def fastest(self, figure):
        seconds = sorted(getattr(run, figure) for run in self.runs)[:MOST_FINALISTS]
        cutoff = max(min(seconds[-1], SLACK * seconds[0] + SLACK_SECONDS), SLACK_SECONDS)
        return [run for run in self.runs if getattr(run, figure) <= cutoff]


def name_of(run):
    return f"{run.setting.peer} {run.setting.name}" + (f" to {run.epsilon:.0e}" if run.epsilon < TOL else "")
