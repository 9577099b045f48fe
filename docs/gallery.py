"""Writes catalogue.md, its pictures and the README's: `make gallery`."""

import inspect
from pathlib import Path

from PIL import Image

from tabular_rl import grade, plot, solve
from tabular_rl.agents import QLearning
from tabular_rl.envs.registry import CATALOGUE, builder

HERE = Path(__file__).parent
INTRODUCTION = """# The catalogue

Make an entry with `gym.make(id, **parameters)`, or get its `MDP` from the function of the same name in
`tabular_rl.envs.catalogue`. Every id also takes `discount`, `time_limit`, `initial` and the
[environment's options](environments.md). An entry refuses sizes with more than 200 million outcomes.

Optimal values are from the start distribution, under the entry's default objective. Pictures show that optimum, at the
first step if it depends on the step. `make gallery` writes this page.
"""


def page():
    sections = [INTRODUCTION]
    for name, entry in CATALOGUE.items():
        function = builder(entry)
        mdp, parameters = function(), inspect.signature(function).parameters.values()
        defaults = ", ".join(
            each.name if each.name == "text" else f"{each.name}={each.default!r}" for each in parameters
        )
        sections.append(
            f"## {name}\n\n{inspect.getdoc(function).partition('Args:')[0].strip()}\n\n`{entry}({defaults})`\n\n"
            f"{mdp.n_states} states, {mdp.n_actions} actions, time limit {mdp.time_limit}. "
            f"Optimal value **{solve(mdp).value:.6g}** under `{mdp.objective}`.\n\n![{entry}](pictures/{entry}.png)\n"
        )
    return "\n".join(sections)


if __name__ == "__main__":
    (HERE / "catalogue.md").write_text(page())
    for entry in CATALOGUE.values():
        plot(solve(builder(entry)()), path := HERE / "pictures" / f"{entry}.png")
        Image.open(path).convert("RGB").quantize().save(path, optimize=True)
    example = CATALOGUE["tabular_rl/Grid4x3-v0"]
    plot(grade(builder(example)(), QLearning(builder(example)(), seed=0).learn(2000)), HERE / "pictures" / "grade.png")
