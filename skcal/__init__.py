"""scikit-learn compatible recalibration of predicted probabilities."""

__version__ = "0.1.0"
