"""Puts the edits between two graphs into words and drawings."""
