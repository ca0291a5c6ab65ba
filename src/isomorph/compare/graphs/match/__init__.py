"""The graph matcher: it decides which vertex of one graph is which of another."""
