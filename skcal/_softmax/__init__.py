"""The regression that the scaling maps share."""

from ._binned_ramps import fit_binned_ramps
from ._class_shares import Source, estimate_shares
from ._descent import Coordinates, descend, whiten
from ._linear_designs import BiasOnly, Diagonal, Full, LowRank, main_directions
from ._log_features import LogFeatures, fit_log_features, summed_loss
from ._mixture import likeliest_mixture
from ._newton import newton
from ._ramps import Ramps, place_knots
from ._score_keys import loss_keys, score_keys
from ._shared_scale import Affine, TemperatureProblem, fit_affine, lowest_logit
from ._smoothed_temperature import fit_smoothed_temperature
from ._softmax_problem import SoftmaxProblem
from ._temperature_search import fit_temperature
from ._totals import match_totals
from ._unsaturated import unsaturated
from ._weighted_problem import WeightedProblem

__all__ = [
    "Affine",
    "BiasOnly",
    "Coordinates",
    "Diagonal",
    "Full",
    "LogFeatures",
    "LowRank",
    "Ramps",
    "SoftmaxProblem",
    "Source",
    "TemperatureProblem",
    "WeightedProblem",
    "descend",
    "estimate_shares",
    "fit_affine",
    "fit_binned_ramps",
    "fit_log_features",
    "fit_smoothed_temperature",
    "fit_temperature",
    "likeliest_mixture",
    "loss_keys",
    "lowest_logit",
    "main_directions",
    "match_totals",
    "newton",
    "place_knots",
    "score_keys",
    "summed_loss",
    "unsaturated",
    "whiten",
]
