"""The module that version 0.1.0 named in its pickles of the diff of two models."""

from isomorph.report.diff import Diff

ModelDiff = Diff
