"""Models that do not fit in `max_memory`, whose rows are made as they are needed. Start with `iteration.py`."""
