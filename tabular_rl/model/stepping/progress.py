"""Shows how many states a long build has stepped."""

import time
from typing import TYPE_CHECKING, Self

from tabular_rl.monitor import progress_bar

if TYPE_CHECKING:
    from typing import Never

    from tqdm import tqdm

# Most builds end sooner than this, and are spared the import of tqdm.
_SECONDS_BEFORE_BAR = 1.0


class Progress:
    """A progress bar that `with` closes. If `show` is `None`, it appears only on a terminal, and not at once."""

    def __init__(self, n_states: int, show: bool | None) -> None:
        self._n_states = n_states
        self._show = show
        self._began = time.monotonic()
        self._bar: tqdm[Never] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def reach(self, done: int) -> None:
        is_due = self._show or (self._show is None and time.monotonic() - self._began > _SECONDS_BEFORE_BAR)
        if self._bar is not None:
            self._bar.update(done - self._bar.n)
        elif is_due:
            self._bar = progress_bar(
                self._n_states, "from_step", show=self._show, initial=done, unit=" states", unit_scale=True
            )
