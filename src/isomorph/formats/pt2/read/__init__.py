"""The importer. `load.py` runs its steps."""
