"""The formats that models are read from."""
