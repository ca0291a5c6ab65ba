"""Programs that JAX has traced, in memory. Only `format.py` is imported before there is one to read."""
