"""Finds every difference between two values or graphs. It starts in `differ.py`."""
