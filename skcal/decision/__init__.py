"""From probabilities to actions, and which of them are safe to automate."""

from ._classifier import DecisionClassifier

__all__ = ["DecisionClassifier"]
