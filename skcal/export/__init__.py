"""Serve a fitted map without skcal: as an ONNX graph, or as a table in a database."""

from ._onnx import to_onnx
from ._table import to_table

__all__ = ["to_onnx", "to_table"]
