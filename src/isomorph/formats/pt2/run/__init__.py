"""Runs PyTorch modules and exported programs that are in memory, for `check`."""
