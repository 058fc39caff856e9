"""Calibration maps: classifiers and transformers whose ``X`` holds class scores."""

from ._base import BaseCalibrator

__all__ = ["BaseCalibrator"]
