"""What the formats of traced Python programs share: PyTorch's exported programs and JAX's jaxprs."""
