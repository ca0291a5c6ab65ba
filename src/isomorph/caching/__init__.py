"""Snapshots of functions, and the disk cache that they key. docs/reference/code.md states the rules.

Users import `Code` and `cache` from `isomorph`.
"""
