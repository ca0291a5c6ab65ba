"""Reports: the records of a change, their renderings as text, HTML and JSON, and `Diff`."""
