"""Our default solver beside QuantEcon, mdpsolver and Storm, all to 1e-6.

    python benchmarks/planner.py [tuned | unseen] [--only TEXT] [--scale SHARE] [--peers FILE]

It times the way from arrays to an answer, and the solve alone, each against the peer and setting that are best at it.
An answer counts only if its values, and those of its policy, are within 1e-6 of a reference that SciPy alone computes.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from kinds import tuned, unseen
from race import solvers
from race.peers import Race
from race.reference import TOL
from race.store import stored_result
from race.worker import best_times
from timing import print_row, print_versions

# No ratio counts for more in a mean, so that one lopsided win cannot carry it.
MOST_RATIO = 10
COLUMNS = (
    *("Model", "States x actions"),
    *("From arrays, ms (peer / ours)", "Ratio", "Best peer"),
    *("Solve alone, ms", "Ratio", "Best peer"),
    "Extra memory, MB",
)


def compare(title, model, peers):
    """Prints the model's row, and returns how many times faster ours is: from arrays, and in the solve alone."""
    error = peers.reference.error(solvers.ours(model)(TOL))  # This also compiles.
    assert error <= TOL, f"our answer to {title} is off by {error:.1e}"
    own = best_times(partial(solvers.ours, model), lambda solve: solve(TOL))
    cells, ratios = [title, "{:,} x {:,}".format(*model.rewards.shape)], []
    for peer, seconds in ((peers.from_arrays, own.from_arrays), (peers.solve, own.solve)):
        ratios.append(peer.seconds / seconds)
        cells += [f"{milliseconds(peer.seconds)} / {milliseconds(seconds)}", f"**{ratios[-1]:.1f}**", peer.name]
    print_row(*cells, f"{peers.from_arrays.extra_megabytes:.0f} / {own.extra_megabytes:.0f}")
    return ratios


def milliseconds(seconds):
    return f"{seconds * 1e3:,.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"


def print_summary(figure, ratios):
    mean = geometric_mean(min(ratio, MOST_RATIO) for ratio in ratios.values())
    worst = min(ratios, key=ratios.get)
    print(f"{figure}: geometric mean {mean:.2f} (ratios capped at {MOST_RATIO}), minimum {ratios[worst]:.2f} ({worst})")


def main():
    sets = {"tuned": tuned.KINDS, "unseen": unseen.KINDS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kinds", nargs="?", default="tuned", choices=sets)
    parser.add_argument("--only", default="", metavar="TEXT", help="models whose title holds this text")
    parser.add_argument("--scale", default=1.0, type=float, metavar="SHARE", help="multiplies each size or side")
    parser.add_argument("--peers", type=Path, metavar="FILE", help="stores the peers' results, and reuses them")
    arguments = parser.parse_args()
    kinds = {title: build for title, build in sets[arguments.kinds].items() if arguments.only in title}
    if not kinds:
        parser.error(f"no title holds {arguments.only!r}; choose from: {'; '.join(sets[arguments.kinds])}")
    print_versions("quantecon", "mdpsolver", "stormpy", "numba", "scipy")
    print()
    print_row(*COLUMNS)
    print_row(*["---"] * len(COLUMNS))
    from_arrays, solve = {}, {}
    for title, build in kinds.items():
        model = build(arguments.scale)
        peers = stored_result(arguments.peers, model) if arguments.peers else Race(model).result()
        from_arrays[title], solve[title] = compare(title, model, peers)
    print()
    print_summary("From arrays", from_arrays)
    print_summary("Solve alone", solve)


if __name__ == "__main__":
    main()
