"""What follows from the references between nodes: order, users, nesting, copies and well-formedness."""
