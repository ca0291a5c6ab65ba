"""Tensors and values that are known by their names, as those of a checkpoint are."""
