"""The one loop of acting and learning. It runs compiled on a model, or as Python on any Gymnasium environment."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tabular_rl.agents.user_code import is_private
from tabular_rl.checks import Array
from tabular_rl.envs.env import forbidden_action
from tabular_rl.envs.observations import Observations
from tabular_rl.envs.step import Simulator, Steps, first_state, simulator_of, step
from tabular_rl.jit import inline, kernel
from tabular_rl.model import MDP
from tabular_rl.streams import new_streams, uniform

_STATE, _TIME = range(2)
_BETWEEN_EPISODES = -1


class Transition(NamedTuple):
    """One step. `time` counts the episode's earlier steps, and `action` is the one really played."""

    time: int
    state: int
    action: int
    reward: float
    next_state: int
    terminated: bool
    truncated: bool


def _loop(reset: Any, advance: Any, act: Any, update: Any) -> Any:
    def run(memory: Any, world: Any, place: Array, steps: Steps, count: int) -> int:
        """Returns how many steps it took, which is fewer than `count` only if it met an action that it cannot play."""
        state, time = int(place[_STATE]), int(place[_TIME])
        for index in range(count):
            if state == _BETWEEN_EPISODES:
                state, time = reset(world), 0
            steps.action[index] = asked = act(memory, state, time)
            action, next_state, reward, terminated, truncated = advance(world, state, asked, time)
            if action < 0:
                count = index
                break
            update(memory, Transition(time, state, action, reward, next_state, terminated, truncated))
            steps.time[index], steps.state[index], steps.action[index] = time, state, action
            steps.reward[index], steps.next_state[index] = reward, next_state
            steps.terminated[index], steps.truncated[index] = terminated, truncated
            state, time = _BETWEEN_EPISODES if terminated or truncated else next_state, time + 1
        place[_STATE], place[_TIME] = state, time
        return count

    return run


class _World(NamedTuple):
    model: Simulator
    stream: Array
    strict: bool


@inline()
def _reset(world: _World) -> int:
    return first_state(world.model, uniform(world.stream, 0))


@inline()
def _advance(world: _World, state: int, action: int, time: int) -> tuple[int, int, float, bool, bool]:
    model = world.model
    if not 0 <= action < model.n_actions or (world.strict and not model.allowed[state * model.n_actions + action]):
        return -1, state, 0.0, False, False
    action, next_state, reward, terminated = step(model, world.stream, 0, state, action)
    return action, next_state, reward, terminated, time + 1 >= model.time_limit


@functools.cache
def _compiled_loop(act: Any, update: Any) -> Any:
    # Numba's cache cannot tell when code from outside this package has changed, and private copies may be such code.
    return kernel(cache=not is_private(act))(_loop(_reset, _advance, act, update))


class Runner:
    """Keeps an agent's place in its environment between calls."""

    def __init__(self, run: Callable[..., int], world: Any) -> None:
        self._run, self._world = run, world
        self.place = np.array([_BETWEEN_EPISODES, 0])

    def __call__(self, memory: Any, steps: Steps, count: int) -> Steps:
        """Takes `count` steps, and returns them as the head of the buffer `steps`."""
        if (taken := self._run(memory, self._world, self.place, steps, count)) < count:
            raise self._refusal(int(self.place[_STATE]), int(steps.action[taken]))
        return steps.head(count)

    def _refusal(self, state: int, action: int) -> ValueError:
        return ValueError(f"the agent chose action {action} in state {state}, which the environment does not have")


class SimulatedRunner(Runner):
    """Steps the model, drawing the same random numbers as a `TabularMDPEnv` with that seed."""

    def __init__(self, act: Any, update: Any, mdp: MDP, seed: int, strict: bool) -> None:
        self._mdp, self.stream = mdp, new_streams([seed])
        super().__init__(_compiled_loop(act, update), _World(simulator_of(mdp), self.stream, strict))

    def _refusal(self, state: int, action: int) -> ValueError:
        is_known = 0 <= action < self._mdp.n_actions
        return forbidden_action(self._mdp, state, action) if is_known else super()._refusal(state, action)


class SteppedRunner(Runner):
    """Steps the environment itself. If given `allowed`, it copies into it the masks that the environment shows."""

    def __init__(
        self, act: Any, update: Any, env: Any, seed: int, observations: Observations, allowed: Array | None
    ) -> None:
        self._env, self._seed, self._observations, self._allowed = env, seed, observations, allowed
        self._has_begun, self._n_actions = False, int(env.action_space.n)
        super().__init__(_loop(SteppedRunner._reset, SteppedRunner._advance, act, update), self)

    def _see(self, observation: Any, info: dict[str, Any]) -> int:
        is_plain = type(observation) is int and 0 <= observation < self._observations.n_states
        state = observation if is_plain else int(self._observations.states(observation))
        if self._allowed is not None:
            mask = info.get("action_mask")
            if mask is None and self._env.has_wrapper_attr("action_masks"):
                mask = self._env.get_wrapper_attr("action_masks")()
            if mask is not None and np.any(mask):
                self._allowed[state] = mask
        return state

    def _reset(self) -> int:
        seed, self._has_begun = None if self._has_begun else self._seed, True
        return self._see(*self._env.reset(seed=seed))

    def _advance(self, state: int, action: int, time: int) -> tuple[int, int, float, bool, bool]:
        if not 0 <= action < self._n_actions:
            return -1, state, 0.0, False, False
        observation, reward, terminated, truncated, info = self._env.step(int(action))
        played = info["action"] if self._allowed is None and info.get("invalid_action") else action
        return int(played), self._see(observation, info), float(reward), bool(terminated), bool(truncated)
