"""A validation in one call, as numbers, plain words and an offline page."""

from ._validation import ValidationReport, validate

__all__ = ["ValidationReport", "validate"]
