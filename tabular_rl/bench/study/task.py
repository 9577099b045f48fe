"""One environment of a benchmark, with the objective that it is graded under."""

import functools
from dataclasses import dataclass
from typing import Self

import numpy as np

from tabular_rl.bench.dependencies.fingerprints import fingerprint
from tabular_rl.bench.records import TaskSettings
from tabular_rl.bench.study.descriptions import as_source, described, with_settings
from tabular_rl.bench.study.grids import Spec
from tabular_rl.envs import TabularMDPEnv
from tabular_rl.grading import AnswerKey
from tabular_rl.model import Objective
from tabular_rl.planning import ConvergenceError, is_stored
from tabular_rl.specs import default_label, open_env

# Enough for most benchmarks, while the solutions of large models are not kept for ever.
_KEYS_KEPT = 16


@dataclass(frozen=True, eq=False)
class Task:
    """Tasks are compared by identity, so two models never share an answer key.

    Attributes:
        label: Its name in tables, which also seeds its runs.
        env: The environment, of which each run takes a copy.
        asked_objective: The objective that the benchmark was given, if any.
        source: How to write the environment in Python.
    """

    label: str
    env: TabularMDPEnv
    asked_objective: Objective | None
    source: str

    @classmethod
    def from_spec(cls, spec: Spec, objective: Objective | None) -> Self:
        env = open_env(spec.target, spec.settings)
        label = spec.label or with_settings(default_label(spec.target), spec.settings)
        return cls(label, env, objective, as_source(spec.target, spec.settings))

    @functools.cached_property
    def objective(self) -> Objective:
        """The graded objective."""
        return answer_key(self).objective

    @functools.cached_property
    def settings(self) -> TaskSettings:
        """All about the environment and its grading that a run depends on."""
        mdp = self.env.mdp
        return {
            "model": mdp.fingerprint,
            # An agent can read these, and its policy is matched by them.
            "labels": fingerprint((mdp.state_labels, mdp.action_labels, mdp.grid)).digest,
            "shown_mask": fingerprint(self.env.shown_mask).digest,
            "objective": _described_objective(self.objective),
            "observation": described(self.env.observations.kind),
            "on_invalid": self.env.on_invalid,
        }

    def require_gradable(self) -> None:
        """Solves the model and scores a value, which is what every run would do first."""
        try:
            key = answer_key(self)
            if key.solution.value == -np.inf:
                raise ValueError(
                    "even the best value is -inf, so give a discount, a horizon or Average() as the objective"
                )
            key.score(0.0)
            if not is_stored(key.mdp) and np.isnan(key.score(1.0)):
                raise ValueError("the baselines of its scores need the stored model; raise its max_memory")
        except (ValueError, ConvergenceError) as error:
            raise ValueError(f"cannot grade {self.label}: {error}") from None


@functools.lru_cache(_KEYS_KEPT)
def answer_key(task: Task) -> AnswerKey:
    """Solved once in each process. It is no attribute of the task, so that it is not sent along with every job."""
    return AnswerKey(task.env.mdp, task.asked_objective)


def _described_objective(objective: Objective) -> str:
    """As a call, in which a long field such as the terminal values appears as a hash."""
    fields = {}
    for name, value in vars(objective).items():
        if value is not None:
            fields[name] = np.array(value) if isinstance(value, tuple) else value
    name = type(objective).__name__
    return with_settings(name, fields) if fields else f"{name}()"
