"""The graph matcher: it decides which vertex of one graph is which of another.

It works on integers alone (see `graph.py`), and knows nothing of the IR.
"""
