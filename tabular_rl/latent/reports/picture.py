"""Draws each bit's probabilities beside what it changes."""

import textwrap
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from tabular_rl.archive import PathLike
from tabular_rl.arrays import Floats
from tabular_rl.data import Rollouts
from tabular_rl.latent.fitted import Fitted
from tabular_rl.latent.reports import tables

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from pandas import DataFrame

# As many as can be read in one picture.
_SHOWN_SLOTS, _SHOWN_EFFECTS, _SHOWN_EPISODES, _SHOWN_STEPS = 8, 6, 40, 300
# A bar's label has up to so many lines for its context, and as many for its outcome.
_LONGEST_LINE, _MOST_LINES = 60, 3
# In inches. A row grows beyond its least height if its labels need that.
_WIDTH, _ROW_HEIGHT, _TITLE_HEIGHT, _LINE_HEIGHT, _AXIS_HEIGHT = 11, 2.6, 0.6, 0.14, 0.6


def draw(fitted: Fitted, rollouts: Rollouts, ones: Mapping[str, Floats], path: PathLike | None) -> "Figure":
    from tabular_rl.plotting import new_figure, plain, save_figure

    template = fitted.template
    slots = np.flatnonzero(fitted.weights.effects.any(axis=0))
    shown = slots[:_SHOWN_SLOTS].tolist()
    effects = tables.effects(fitted, _SHOWN_EFFECTS)
    effects["label"] = _labels(effects)
    n_lines = max((label.count("\n") + 1 for label in effects.label), default=0)
    row_height = max(_ROW_HEIGHT, _AXIS_HEIGHT + _SHOWN_EFFECTS * (n_lines + 1) * _LINE_HEIGHT)
    figure = new_figure(_WIDTH, _TITLE_HEIGHT + row_height * len(shown))
    rows = figure.subplots(max(len(shown), 1), 2, squeeze=False)
    for slot, (left, right) in zip(shown, rows, strict=False):
        (family, bits), name = template.slots[slot], tables.slot_name(fitted, slot)
        first = bits.start - template.bits[family.name].start
        own = ones[family.name][:, first : first + len(bits)]
        if len(bits) > 1:
            _draw_heat_map(left, own[: _SHOWN_EPISODES if family.per == "episode" else _SHOWN_STEPS], "bit", family.per)
        elif family.per == "step":
            _draw_heat_map(left, _by_episode(rollouts, own[:, 0]), "step", "episode")
        else:
            left.hist(own[:, 0], np.linspace(0, 1, 26), color="grey")
            left.set(xlabel="probability of a 1", ylabel="episodes")
        left.set_title(plain(name, _LONGEST_LINE))
        _draw_effects(right, effects[effects.bit == name][::-1])

    if not shown:
        for axes in rows.ravel():
            axes.set_axis_off()
    figure.suptitle(_title(fitted, len(slots) - len(shown)))
    if path is not None:
        save_figure(figure, path)
    return figure


def _title(fitted: Fitted, n_left_out: int) -> str:
    findings = fitted.findings
    notes = {
        "the log drifts": findings.drifts,
        "it has duplicates": findings.copied_rows + findings.copied_episodes > 0,
        "more structure remains": findings.structure_remains and not findings.is_only_drift,
        f"{n_left_out} more are not drawn": n_left_out > 0,
    }
    title = "What each hidden bit changes" if fitted.weights.effects.any() else "The data shows no hidden bit"
    return "; ".join([title, *(note for note, applies in notes.items() if applies)])


def _by_episode(rollouts: Rollouts, ones: Floats) -> Floats:
    """(episodes, steps), with NaN after each one's end."""
    is_shown = (rollouts.episode < _SHOWN_EPISODES) & (rollouts.time < _SHOWN_STEPS)
    episode, time = rollouts.episode[is_shown], rollouts.time[is_shown]
    strips = np.full((episode.max(initial=0) + 1, time.max(initial=0) + 1), np.nan)
    strips[episode, time] = ones[is_shown]
    return strips


def _draw_heat_map(axes: "Axes", ones: Floats, across: str, down: str) -> None:
    image = axes.imshow(ones, aspect="auto", cmap="coolwarm", vmin=0, vmax=1, interpolation="nearest")
    axes.figure.colorbar(image, ax=axes, label="probability of a 1")
    axes.set(xlabel=across, ylabel=down)
    axes.locator_params(integer=True)


def _labels(effects: "DataFrame") -> list[str]:
    """One for each bar. If cutting makes two of a bit's alike, all get their rank among its effects."""
    from tabular_rl.plotting import plain

    labels = []
    for context, outcome in zip(effects.context, effects.outcome, strict=True):
        whole = f"{context}: {outcome}"
        lines = [whole] if len(whole) <= _LONGEST_LINE else [*_wrapped(f"{context}:"), *_wrapped(outcome)]
        labels.append("\n".join(plain(line, _LONGEST_LINE) for line in lines))
    if len(set(zip(effects.bit, labels, strict=True))) == len(labels):
        return labels
    return [f"({rank + 1}) {label}" for rank, label in zip(effects.groupby("bit").cumcount(), labels, strict=True)]


def _wrapped(text: str) -> list[str]:
    """A text that is too long loses its middle, since the action or the reward stands at its end."""
    lines = textwrap.wrap(text, _LONGEST_LINE)
    if len(lines) <= _MOST_LINES:
        return lines
    return [*lines[: _MOST_LINES - 1], "\N{HORIZONTAL ELLIPSIS}" + text[1 - _LONGEST_LINE :]]


def _draw_effects(axes: "Axes", effects: "DataFrame") -> None:
    from tabular_rl.plotting import PALETTE

    places = np.arange(len(effects))
    for bit, colour in enumerate((PALETTE[0], PALETTE[3])):
        axes.barh(places + 0.2 - 0.4 * bit, effects[f"if_bit_{bit}"], 0.4, color=colour, label=f"if {bit}")
    axes.set_yticks(places, effects.label, fontsize=8)
    axes.set(xlabel="probability", xlim=(0, 1))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
