"""Finds which call of one graph is which of another, whatever their names and order, and what was edited."""
