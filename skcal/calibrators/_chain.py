"""Maps applied one after another."""

from typing import Any

from .._arrays import Tensor
from .._estimator import Block, fit_nested, mapped_sample
from .._inputs import Sample
from ._base import BaseCalibrator, check_maps


class ChainedCalibration(BaseCalibrator):
    """Fit each map to the output of the one before.

    Unlike a pipeline, a chain is itself a map, so it can be a candidate in a stack or
    the start of patching.

    Parameters
    ----------
    calibrators : list of calibration maps
        The maps, in order.
    input_type, classes, weight_type
        How to read ``X`` and the weights; see [`BaseCalibrator`][skcal.BaseCalibrator].

    Attributes
    ----------
    calibrators_ : list of calibration maps
        The fitted maps.

    See Also
    --------
    skcal.StackedCalibration

    Examples
    --------
    >>> from skcal import ChainedCalibration, IsotonicCalibration, VectorScaling
    >>> chain = ChainedCalibration([VectorScaling(), IsotonicCalibration()])
    >>> chain.fit([0.9] * 400, [0, 1, 1, 1] * 100).transform([0.9]).round(2)
    array([[0.25, 0.75]])
    """

    def __init__(
        self,
        calibrators: Any,
        *,
        input_type: str = "proba",
        classes: Any = None,
        weight_type: str = "auto",
    ) -> None:
        super().__init__(
            input_type=input_type, classes=classes, weight_type=weight_type
        )
        self.calibrators = calibrators

    def _nested_maps(self) -> list[BaseCalibrator]:
        return check_maps("calibrators", self.calibrators)[:1]

    def _uses_features(self) -> bool:
        maps = check_maps("calibrators", self.calibrators)
        return any(each._uses_features() for each in maps)

    def _fit(self, sample: Sample) -> None:
        *first, last = check_maps("calibrators", self.calibrators)
        self.calibrators_ = []
        for calibrator in first:
            self.calibrators_.append(fit_nested(calibrator, sample))
            sample = mapped_sample(calibrator, sample)
        self.calibrators_.append(fit_nested(last, sample))

    def _block_entries(self) -> int:
        return max(calibrator._block_entries() for calibrator in self.calibrators_)

    def _apply(self, block: Block, features: Any) -> Tensor:
        *first, last = self.calibrators_
        for calibrator in first:
            block = block.after(calibrator, features)
        return block.output(last, features)
