"""Models from a step function: `python benchmarks/step_models.py [inventory] [large] [--mdpax PYTHON] [--small]`.

`inventory` times De Moor's perishable inventory from the function to the answer, beside each solver and setting of
mdpax. `large` gives the time and peak memory for ten million states.

Each measurement has a fresh process, and counts all that the process compiles for the model, but not its imports. The
package's own kernels come from numba's disk cache, as they do in every run but the first after installing.
"""

import argparse
import json
import subprocess
import sys
import time

from timing import peak_megabytes, print_row

DISCOUNT, TOLERANCE = 0.99, 1e-4
INVENTORY = {"life": 4, "lead_time": 2, "max_order": 10, "max_demand": 100}
LARGE = {"life": 5, "lead_time": 3, "max_order": 9, "max_demand": 15}
SMALL = {"life": 2, "lead_time": 2, "max_order": 6, "max_demand": 15}
MEMORY_LIMIT_MEGABYTES = 4000

# The likeliest to win come first, since a setting is stopped once it has lost.
MDPAX_SETTINGS = [
    ("PolicyIteration", {"max_eval_iter": 20}),
    ("PolicyIteration", {"max_eval_iter": 100}),
    ("PolicyIteration", {"max_eval_iter": 5}),
    ("ValueIteration", {}),
    ("SemiAsyncValueIteration", {}),
]
# These are tried with the best of the settings above. mdpax's default is 1,024.
MDPAX_BATCH_SIZES = [256, 8192]
# Time for a process of mdpax to import, and to check its answer.
SPARE_SECONDS = 30


def run_ours(sizes, options):
    from tabular_rl import solve
    from tabular_rl.envs.catalogue import perishable_inventory

    began = time.perf_counter()
    mdp = perishable_inventory(issuing="fifo", **sizes)
    if options:
        mdp = mdp.replace(**options)
    built = time.perf_counter()
    solution = solve(mdp, tol=TOLERANCE)
    return {
        "seconds": time.perf_counter() - began,
        "building": built - began,
        "value": solution.value,
        "bound": solution.error_bound,
        "megabytes": peak_megabytes(),
        "states": mdp.n_states,
        "outcomes": mdp.n_states * mdp.n_actions * (sizes["max_demand"] + 1),
        "stored": mdp.stored_rows is not None,
    }


def run_mdpax(sizes, name, options):
    import jax

    jax.config.update("jax_enable_x64", True)  # Otherwise the problem's probabilities are made in single precision.
    from mdpax import solvers
    from mdpax.problems.perishable_inventory.de_moor_single_product import DeMoorSingleProductPerishable

    began = time.perf_counter()
    problem = DeMoorSingleProductPerishable(
        max_useful_life=sizes["life"],
        lead_time=sizes["lead_time"],
        max_order_quantity=sizes["max_order"],
        max_demand=sizes["max_demand"],
        issue_policy="fifo",
    )
    common = {"problem": problem, "gamma": DISCOUNT, "epsilon": TOLERANCE, "verbose": 0}
    values = getattr(solvers, name)(**common, **options).solve().values.block_until_ready()
    seconds = time.perf_counter() - began

    # It stops on the span, so its values are off by a constant. One more sweep, not timed, gives MacQueen's bounds.
    sweep = solvers.ValueIteration(**common)
    sweep.values = values
    swept = sweep.solve(max_iterations=1).values
    ahead = (swept - values) * DISCOUNT / (1 - DISCOUNT)
    low, high = float(swept[0] + ahead.min()), float(swept[0] + ahead.max())
    return {"seconds": seconds, "value": (low + high) / 2, "bound": (high - low) / 2, "megabytes": peak_megabytes()}


def measured(python, function, *arguments, timeout=None):
    """What a function of this file returns in a fresh process, or None if it runs out of time."""
    command = [python, __file__, "--call", json.dumps([function.__name__, *arguments])]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def show(name, result):
    if result is None:
        print_row(name, "stopped, as slower than the best", "", "", "")
    else:
        figures = f"{result['seconds']:.2f}", f"{result['megabytes']:,.0f}", f"{result['value']:.5f}"
        print_row(name, *figures, f"{result['bound']:.1e}")


def show_ours(result):
    kept = "stored" if result["stored"] else "not stored"
    print(f"\n{result['states']:,} states and {result['outcomes']:,} outcomes, {kept}\n")
    print_row("Solver", "Seconds", "Peak MB", "The empty state's value", "Its error bound")
    print_row(*["---"] * 5)
    show(f"tabular_rl, of which {result['building']:.2f} s to compile and build", result)


def best_of_mdpax(python, sizes, ours):
    """The least time of any setting, whether or not it has proved the tolerance."""
    times = []

    def attempt(name, options):
        limit = min(times)[0] + SPARE_SECONDS if times else None
        result = measured(python, run_mdpax, sizes, name, options, timeout=limit)
        show(f"mdpax {name} {options or ''}", result)
        if result is not None:
            # Its probabilities come from another library's gamma function, so allow for their last digits.
            if abs(result["value"] - ours["value"]) > result["bound"] + ours["bound"] + 1e-6:
                sys.exit("the values differ")
            times.append((result["seconds"], len(times), name, options))

    for setting in MDPAX_SETTINGS:
        attempt(*setting)
    _, _, name, options = min(times)
    for size in MDPAX_BATCH_SIZES:
        attempt(name, options | {"max_batch_size": size})
    return min(times)[0]


def inventory(arguments):
    sizes = SMALL if arguments.small else INVENTORY
    measured(sys.executable, run_ours, sizes, {})  # Fills the disk cache.
    ours = measured(sys.executable, run_ours, sizes, {})
    show_ours(ours)
    if arguments.mdpax:
        seconds = best_of_mdpax(arguments.mdpax, sizes, ours)
        print(f"\nThe values agree. mdpax's best takes {seconds / ours['seconds']:.1f} times as long.")


def large(arguments):
    small = measured(sys.executable, run_ours, SMALL, {"max_memory": 0})  # Fills the disk cache.
    result = small if arguments.small else measured(sys.executable, run_ours, LARGE, {})
    show_ours(result)
    if result["megabytes"] > MEMORY_LIMIT_MEGABYTES:
        sys.exit(f"the peak is over {MEMORY_LIMIT_MEGABYTES:,} MB")


def main():
    parts = {"inventory": inventory, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="inventory, large or, by default, both")
    parser.add_argument("--mdpax", metavar="PYTHON", help="the Python of an environment that has mdpax 0.2.2")
    parser.add_argument("--small", action="store_true", help="try the script on a small model")
    parser.add_argument("--call", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.call:
        name, *given = json.loads(arguments.call)
        print(json.dumps({"run_ours": run_ours, "run_mdpax": run_mdpax}[name](*given)))
        return
    if not set(arguments.parts) <= set(parts):
        parser.error(f"choose from {', '.join(parts)}")
    for name in arguments.parts or parts:
        parts[name](arguments)


if __name__ == "__main__":
    main()
