"""A file of the peers' best times and the reference values, to tune against without racing again."""

import json
import zlib

import numpy as np
from scipy import sparse

from race.peers import Best, Race, Result
from race.reference import Reference


def key_of(model):
    """A checksum, so that a model that has changed is raced again."""
    matrix = model.transitions
    arrays = [matrix.data, matrix.indices, matrix.indptr] if sparse.issparse(matrix) else [matrix]
    checksum = zlib.crc32(f"{model.objective} {model.discount} {model.steps}".encode())
    for array in (*arrays, model.rewards, model.terminal_values):
        if array is not None:
            checksum = zlib.crc32(np.ascontiguousarray(array), checksum)
    return f"{checksum:08x}"


def stored_result(path, model):
    """The model's result from the file, to which it is first added if it is missing."""
    key, entries = key_of(model), {}
    if path.exists():
        with np.load(path) as file:
            if f"{key} times" in file:
                bests = [Best(*best) for best in json.loads(file[f"{key} times"].item())]
                return Result(*bests, Reference(model, file[f"{key} values"]))
            entries = dict(file)
    result = Race(model).result()
    entries[f"{key} times"] = json.dumps([result.from_arrays, result.solve])
    entries[f"{key} values"] = result.reference.values
    unfinished = path.with_name(f"{path.name}.part")  # So that Ctrl-C cannot spoil the file.
    with unfinished.open("wb") as file:
        np.savez(file, **entries)
    unfinished.replace(path)
    return result
