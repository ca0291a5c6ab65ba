"""The review of two models' graphs for whoever signs off a conversion: what matters, and what is routine."""
