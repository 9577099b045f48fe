"""Flags that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])
OBJECTIVE_FLAGS = ("discount", "horizon", "total", "average")


def objective_options(command: F) -> F:
    command = click.option("--average", is_flag=True, default=None, help="Long-run reward per step.")(command)
    command = click.option("--total", is_flag=True, default=None, help="Undiscounted total reward, with no horizon.")(
        command
    )
    command = click.option("--horizon", type=int, help="A finite horizon, undiscounted unless --discount is given.")(
        command
    )
    return click.option("--discount", type=float, help="A discount; alone, it means no horizon.")(command)


def _parse_columns(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Any:
    """`from=state,notes=` as a dict, or `state,action,...` as a list. An empty name leaves the column out."""
    entries = [[part.strip() for part in entry.split("=")] for text in texts for entry in text.split(",")]
    if all(len(entry) == 1 for entry in entries):
        return [name or None for (name,) in entries] or None
    if all(len(entry) == 2 for entry in entries):
        return {old: new or None for old, new in entries}
    raise click.BadParameter("give either OLD=NEW pairs or the names of all the columns, with commas between")


def table_options(command: F) -> F:
    command = click.option(
        "--columns",
        multiple=True,
        callback=_parse_columns,
        metavar="OLD=NEW,...",
        help="New names for a table's columns (OLD= leaves one out), or the names of all if it has no header.",
    )(command)
    command = click.option(
        "--decimal", type=click.Choice([".", ","]), help="A table's decimal mark, where it is unclear."
    )(command)
    return click.option("--encoding", help="A table's encoding, if it is not UTF-8.")(command)


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value != ()}


def objective_from(
    discount: float | None = None, horizon: int | None = None, total: Any = None, average: Any = None
) -> Any:
    """The flags give a whole objective, or with none of them, `None`."""
    from tabular_rl.model import Average, Discounted, FiniteHorizon, Total

    if bool(total) + bool(average) + (discount is not None or horizon is not None) > 1:
        raise click.UsageError("give only one of --total, --average, and --discount with or without --horizon")
    if horizon is not None:
        return FiniteHorizon(horizon, 1.0 if discount is None else discount)
    if total or discount == 1:
        return Total()
    return Average() if average else None if discount is None else Discounted(discount)
