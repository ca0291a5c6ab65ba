"""The back end: generates Python from a graph, and checks the values that go in and out of it."""
