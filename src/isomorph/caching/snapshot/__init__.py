"""Turns a function and all that it reaches into an ordinary value. walk.py is the place to start."""
