"""Programs that `torch.export` made: `.pt2` files, and `ExportedProgram`s in memory."""
