"""Reverse-mode automatic differentiation, from graphs to graphs."""
