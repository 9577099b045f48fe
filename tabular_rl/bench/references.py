"""Reads from a function's code which globals it uses and which modules it imports."""

import dis
import itertools
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")


class Import(NamedTuple):
    """`from module import names`, or with no names `import module`. A relative module starts with dots."""

    module: str
    names: tuple[str, ...]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code itself, and that of the functions, classes and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]


def global_paths(code: CodeType) -> list[tuple[str, ...]]:
    """Each global that the code reads, with the attributes taken from it: `("np", "random", "rand")`."""
    paths = set()
    for instructions in map(_instructions, nested_code(code)):
        for place, instruction in enumerate(instructions):
            if instruction.opname in _GLOBAL_LOADS:
                later = itertools.islice(instructions, place + 1, None)
                attributes = itertools.takewhile(lambda each: each.opname in _ATTRIBUTE_LOADS, later)
                paths.add((instruction.argval, *(each.argval for each in attributes)))
    return sorted(paths)


def imports(code: CodeType) -> Iterator[Import]:
    """The import statements inside the code."""
    for instructions in map(_instructions, nested_code(code)):
        for place, instruction in enumerate(instructions):
            if instruction.opname == "IMPORT_NAME":
                level, names = (each.argval for each in instructions[place - 2 : place])
                yield Import("." * level + instruction.argval, names or ())


def behaviour(code: CodeType) -> list[Any]:
    """All that decides what the code does. Its file and line numbers are left out, so that it can be moved."""
    instructions = _instructions(code)
    steps = [
        (this.opname, code.co_consts[this.arg or 0] if this.opcode in dis.hasconst else this.arg)
        for this, following in itertools.zip_longest(instructions, instructions[1:])
        if getattr(following, "argval", None) != "__firstlineno__"  # A class body stores it, from Python 3.13.
    ]
    signature = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags)
    names = (code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars)
    return [steps, signature, names, code.co_exceptiontable]
