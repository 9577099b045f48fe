"""`tabular-rl solve`."""

import json

import click

import tabular_rl
from tabular_rl.cli.options import given, objective_from, objective_options, table_options
from tabular_rl.cli.solution_text import solution_document, solution_summary


@click.command()
@click.argument("env_or_file")
@objective_options
@click.option(
    "--method", default="policy_iteration", help="Or value_iteration, modified_policy_iteration, linear_program."
)
@click.option("--tol", type=float, help="The error bound to reach.")
@click.option("--checkpoint", metavar="FILE", help="Keep the state of a long solve here, and resume from it.")
@click.option("--terminal", multiple=True, metavar="STATE", help="A table's terminal state; repeat for several.")
@click.option("--initial", metavar="STATE", help="A table's start state.")
@click.option("--rescale", is_flag=True, default=None, help="Divide each row of a file's probabilities by its sum.")
@click.option(
    "--layout",
    type=click.Choice(["action-first", "state-first", "next-states"]),
    help="Of an .npz whose transitions could be read in two ways.",
)
@table_options
@click.option("--json", "as_json", is_flag=True, help="Print the whole solution as JSON.")
@click.option(
    "--plot", is_flag=False, flag_value="solution.png", metavar="[FILE]", help="Draw it, by default in solution.png."
)
@click.option("--save", metavar="FILE", help="Write the policy to a .csv, with the values, or to an .npz.")
def solve(
    env_or_file: str,
    discount: float | None,
    horizon: int | None,
    total: bool | None,
    average: bool | None,
    method: str,
    tol: float | None,
    checkpoint: str | None,
    as_json: bool,
    plot: str | None,
    save: str | None,
    **model_options: object,
) -> None:
    """Solve an environment, or a model in a .csv or .npz file, exactly.

    \b
    tabular-rl solve FrozenLake-v1 --discount 0.99 --plot
    tabular-rl solve "tabular_rl/Gambler-v0(heads=0.25)" --total
    """
    from tabular_rl.specs import GridValues, open_env, parse_spec

    objective = objective_from(discount, horizon, total, average)
    name, settings = parse_spec(env_or_file)
    if any(isinstance(value, GridValues) for value in settings.values()):
        raise click.UsageError("solve takes one model, not a grid of them")
    mdp = open_env(name, settings | given(model_options)).mdp
    best = tabular_rl.solve(mdp, objective, method=method.replace("-", "_"), tol=tol, checkpoint=checkpoint)
    click.echo(json.dumps(solution_document(best)) if as_json else solution_summary(best))
    if save:
        tabular_rl.io.save(best, save)
        click.echo(f"Wrote {save}", err=True)
    if plot:
        tabular_rl.plot(best, plot)
        click.echo(f"Wrote {plot}", err=True)
