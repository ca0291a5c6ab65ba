"""The accounting of weights: which weight of one model is which of the other, and how the two relate."""
