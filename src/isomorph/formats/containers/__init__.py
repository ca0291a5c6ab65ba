"""Files and zip archives that hold raw tensors. Any format may use these."""
