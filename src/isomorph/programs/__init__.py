"""What any model is, whatever its format, and the one comparison of two models."""
