"""Analyses of graphs (def-use, nesting, scheduling, verification), and cloning."""
