"""The readers of weight files. Each gives a tree of values, which `flatten.py` makes into a table."""
