"""The differences between any two values, found by walking them in step."""
