"""The result of `check`, and its text and page."""
