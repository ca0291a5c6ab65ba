"""What the instances of classes other than nodes are made of, and how to make new ones."""
