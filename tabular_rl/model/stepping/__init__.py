"""Models from a compiled step function. Start at `building.py`.

Only a small loop around the user's function is compiled for each model, in `program.py`. The kernels that check and
merge its outcomes are cached on disk, and call that loop by its address.
"""
