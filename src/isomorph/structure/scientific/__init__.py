"""The layouts of values from pandas, SciPy and `numpy.random`. Each module is imported when one is met."""
