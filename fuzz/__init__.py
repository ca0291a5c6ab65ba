"""Fuzz targets for the readers of outside input. Run them with `make fuzz`.

A target is a module with `seeds()`, which makes valid inputs; `mutate(data, rng)`, which edits one with
knowledge of its format; and `check(data)`, which tells whether the reader took the input, and raises if it
misbehaved.
"""
