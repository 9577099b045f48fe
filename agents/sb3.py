"""Stable-Baselines3's algorithms as agents, with presets for tabular problems."""

import contextlib
import copy
import random
import threading
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.utils import LinearSchedule

from tabular_rl.agents.base import BaseAgent
from tabular_rl.agents.sb3_callback import TrackerCallback
from tabular_rl.agents.sb3_lookup import look_up_states
from tabular_rl.archive import PathLike
from tabular_rl.checks import one_of, whole_number
from tabular_rl.envs.conversion import can_bypass
from tabular_rl.envs.sb3_vector import TabularVecEnv
from tabular_rl.grading.networks import network_policy
from tabular_rl.grading.tracker import Tracker
from tabular_rl.model import Objective, Policy

_GLOBAL_GENERATORS = threading.RLock()
_LINEAR: dict[str, Any] = {"policy_kwargs": {"net_arch": []}}
# What changes in a preset for a table of features, which needs hidden layers.
_HIDDEN: dict[str, Any] = {"policy_kwargs": {"net_arch": [64, 64]}, "learning_rate": 3e-3}


class SB3Agent(BaseAgent):
    """One of SB3's algorithms on a `TabularVecEnv`, or on the environment itself if that cannot be bypassed.

    Args:
        preset: "tabular" for this project's settings, or "sb3" for SB3's own defaults on one environment.
        n_envs: Copies of the environment.
        **settings: Any argument of the algorithm, which overrides the preset. `gamma` defaults to the graded discount.

    Attributes:
        model: The SB3 model.
    """

    home: ClassVar[str] = "stable_baselines3"
    tabular: ClassVar[dict[str, Any]]
    """For states given by number or one-hot, where a linear network is a table."""

    def __init__(
        self,
        env: Any,
        *,
        seed: int | None = None,
        objective: Objective | None = None,
        tensorboard_log: PathLike | None = None,
        preset: str = "tabular",
        n_envs: int | None = None,
        **settings: Any,
    ) -> None:
        self.check_settings(settings.keys() - {"policy"}, self.algorithm())
        super().__init__(env, seed=seed, objective=objective, tensorboard_log=tensorboard_log)
        is_native = self.key is not None and can_bypass(self.env)
        defaults: dict[str, Any] = {"n_envs": 1}
        if one_of("preset", preset, ("tabular", "sb3")) == "tabular":
            defaults = self.tabular | (_HIDDEN if self.observations.features is not None else {})
            defaults |= {"gamma": self.default_discount, "device": "cpu"}
        usual_copies = defaults.pop("n_envs")
        copies = whole_number("n_envs", (usual_copies if is_native else 1) if n_envs is None else n_envs)
        if copies > 1 and not is_native:
            raise ValueError("this environment must itself be stepped, so n_envs can only be 1")
        self.settings = self._fitted(defaults, usual_copies, copies) | settings
        arguments = {"policy": "MlpPolicy"} | self.settings
        # SB3 writes into policy_kwargs, which would change the preset or the caller's dict.
        arguments["policy_kwargs"] = copy.copy(arguments.get("policy_kwargs"))
        self._generators: Any = None
        self._callback = TrackerCallback()
        with self._own_generators():
            vector = TabularVecEnv(self.env, copies) if is_native else self.env
            self.model = self.algorithm()(env=vector, seed=self.own_seed % 2**31, **arguments)
        self.model.get_env().seed(self.env_seed)
        if not self.settings.get("verbose"):
            self.model.set_logger(Logger(None, []))
        look_up_states(self.model.policy)
        if preset == "tabular" and self.model.policy.net_arch == [] and hasattr(self.model.policy, "action_net"):
            # A bias that all states share would rule out, everywhere, an action that is usually bad.
            self.model.policy.action_net.bias.requires_grad_(False)

    @classmethod
    def algorithm(cls) -> Any:
        known = next(base for base in cls.__mro__ if base.__module__ == __name__)
        return getattr(import_module(cls.home), known.__name__)

    @staticmethod
    def _fitted(preset: dict[str, Any], usual_copies: int, copies: int) -> dict[str, Any]:
        """The preset with as many steps between updates as it has with its usual number of copies."""
        lengths = (name for name in ("n_steps", "train_freq") if name in preset)
        fitted = preset | {
            name: max(2, preset[name] * usual_copies // copies) for name in lengths if copies != usual_copies
        }
        if "n_steps" in fitted and "batch_size" in fitted and copies != usual_copies:
            fitted["batch_size"] = fitted["n_steps"] * copies
        return fitted

    @contextlib.contextmanager
    def _own_generators(self) -> Iterator[None]:
        """SB3 seeds and uses the global generators. Only lending them keeps agents and the caller apart."""

        def swap(states: Any) -> Any:
            previous = random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
            if states is not None:
                random.setstate(states[0])
                np.random.set_state(states[1])  # noqa: NPY002
                torch.set_rng_state(states[2])
            return previous

        with _GLOBAL_GENERATORS:
            outside, threads = swap(self._generators), torch.get_num_threads()
            torch.set_num_threads(1)  # Sums, and so results, would otherwise depend on the number of cores.
            try:
                yield
            finally:
                self._generators = swap(outside)
                torch.set_num_threads(threads)

    def train(self, checkpoints: Sequence[int], tracker: Tracker | None) -> None:
        self._callback.tracker, self._callback.marks = tracker, list(checkpoints)
        with self._own_generators():
            self.model.learn(
                checkpoints[-1] - self.model.num_timesteps,
                callback=None if tracker is None else self._callback,
                log_interval=1 if self.settings.get("verbose") else None,
                reset_num_timesteps=False,
            )
        self.num_timesteps = self.model.num_timesteps

    def read_policy(self, *, behaviour: bool) -> Policy:
        mask = np.ones((self.n_states, self.n_actions), dtype=bool) if self.key is None else self.mdp.action_mask
        return network_policy(self.model, self.observations, mask, behaviour=behaviour)


class PPO(SB3Agent):
    """Proximal policy optimisation (Schulman et al. 2017)."""

    name = "ppo"
    tabular = _LINEAR | {
        "n_envs": 128,
        "n_steps": 16,
        "batch_size": 2048,
        "n_epochs": 4,
        "learning_rate": 0.05,
        "gae_lambda": 0.9,
        "ent_coef": 0.02,
    }


class MaskablePPO(PPO):
    """PPO that gives forbidden actions no probability (Huang and Ontañón 2020)."""

    name = "maskable-ppo"
    home = "sb3_contrib"


class A2C(SB3Agent):
    """Advantage actor-critic (Mnih et al. 2016)."""

    name = "a2c"
    tabular = _LINEAR | {
        "n_envs": 64,
        "n_steps": 4,
        "learning_rate": 0.03,
        "gae_lambda": 0.9,
        "normalize_advantage": True,
        "ent_coef": 0.01,
    }


class DQN(SB3Agent):
    """Deep Q-learning (Mnih et al. 2015)."""

    name = "dqn"
    tabular = _LINEAR | {
        "n_envs": 64, "train_freq": 1, "batch_size": 512, "learning_rate": LinearSchedule(0.02, 0.0, 1.0),
        "target_update_interval": 256, "buffer_size": 200_000, "exploration_fraction": 0.5,
    }  # fmt: skip
