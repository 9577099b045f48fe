"""A compiler pass that makes reading a local variable without a value raise, as in Python. Numba would read 0."""

from numba.core import ir
from numba.core.analysis import compute_use_defs
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.extending import register_jitable


@register_jitable  # type: ignore[untyped-decorator]
def _require_bound(is_bound: bool) -> None:
    if not is_bound:
        raise UnboundLocalError("a local variable is read before it has a value")


@register_pass(mutates_CFG=False, analysis_only=False)
class GuardUnbound(FunctionPass):  # type: ignore[misc]
    """Gives a flag to each variable that some path reads before setting it. Most functions have none."""

    _name = "tabular_rl_guard_unbound"

    def __init__(self) -> None:  # Abstract in numba.
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        blocks = state.func_ir.blocks
        # An inner function may set a shared variable, which cannot be seen from here.
        doubtful = _read_before_set(blocks) - set(state.func_id.code.co_cellvars)
        if not doubtful:
            return False
        entry = blocks[min(blocks)]
        flags = {name: entry.scope.redefine(f"is_bound${name}", entry.loc) for name in sorted(doubtful)}
        for block in blocks.values():
            block.body = [each for statement in block.body for each in _guarded(statement, flags, entry.scope)]
        entry.body[:0] = [ir.Assign(ir.Const(False, entry.loc), flag, entry.loc) for flag in flags.values()]
        state.func_ir._definitions = build_definitions(blocks)
        return True


def _read_before_set(blocks: dict[int, ir.Block]) -> set[str]:
    """The variables that are live on entry. Numba's own analysis leaves out those that have no value yet."""
    uses = compute_use_defs(blocks)
    live: dict[int, set[str]] = uses.usemap
    has_grown = True
    while has_grown:
        has_grown = False
        for label in sorted(blocks, reverse=True):
            for successor in blocks[label].terminator.get_targets():
                if new := live[successor] - uses.defmap[label] - live[label]:
                    live[label] |= new
                    has_grown = True
    return live[min(blocks)]


def _guarded(statement: ir.Stmt, flags: dict[str, ir.Var], scope: ir.Scope) -> list[ir.Stmt]:
    """The statement, after a check of each flagged variable that it reads, and before the flag of one that it sets."""
    place = statement.loc
    read = [variable.name for variable in statement.list_vars()]
    statements = [statement]
    if isinstance(statement, ir.Assign) and statement.target.name in flags:
        read.remove(statement.target.name)
        statements.append(ir.Assign(ir.Const(True, place), flags[statement.target.name], place))
    for name in sorted(flags.keys() & read):
        check = scope.make_temp(place)
        statements[:0] = [
            ir.Assign(ir.Global("_require_bound", _require_bound, place), check, place),
            ir.Assign(ir.Expr.call(check, [flags[name]], (), place), scope.make_temp(place), place),
        ]
    return statements
