"""Learns what an environment really does by stepping it, and leaves it as it was."""

from tabular_rl.envs.probing.mask_table import mask_table
from tabular_rl.envs.probing.table_check import check_table, only_start

__all__ = ["check_table", "mask_table", "only_start"]
