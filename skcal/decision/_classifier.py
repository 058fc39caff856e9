"""The wrapper, with a rule that acts on its probabilities."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import Array, Tensor, namespace, to_numpy
from .._inputs import (
    NewRows,
    Rows,
    Sample,
    check_features,
    check_flag,
    check_number,
    check_rows,
    column_names,
    encode_labels,
    is_multilabel,
    readable,
    warn,
)
from .._misreads import check_column_names
from .._models import HeldOutScores, features_or_X, refuse_own_declarations, unwrap
from .._noise import Observations, warn_of_few_clusters
from ..classifier import RecalibratedClassifier, is_multilabel_map
from ._certificate import RiskCoverage, cutoff_for, even_cutoffs
from ._held_out import cross_fitted
from ._rule import Rule


class DecisionClassifier(RecalibratedClassifier, auto_wrap_output_keys=None):
    """Take the action of least expected cost, and say which rows need a review.

    It is a [`RecalibratedClassifier`][skcal.RecalibratedClassifier] with a rule. The
    rule is set on the same out-of-fold scores, so the model is fitted no more often.

    Parameters
    ----------
    estimator : classifier or None
        As in the wrapper. None means that ``X`` holds scores that the model did not
        train on.
    calibrator : calibration map, default=None
        None is [`StackedCalibration`][skcal.StackedCalibration].
    costs : array-like of shape (n_classes, n_actions), or Decision, default=None
        The cost of each action when each class is true; a DataFrame's index is aligned
        by label. A [`Decision`][skcal.utilities.Decision] can state costs that vary
        with columns of ``X`` or of ``features``. None is 1 for a wrong class.
    max_error : float, default=None
        The most that the error rate, or the mean cost, of the rows that need no review
        may be. With ``sensitive_features`` it holds in each group. If the rows certify
        nothing, every row needs a review, and a warning says how many labels would do.
    capacity : float, default=None
        The share of rows to review: those where knowing the class saves most. Rows
        that tie at the edge are not reviewed. If the rest cannot be certified for
        ``max_error``, ``fit`` raises an error.
    confidence : float, default=0.9
        The level of the bound.
    intersect : bool, default=True
        If False, each value of each column of ``sensitive_features`` is a group.
    input_type, classes
        What ``X`` holds if ``estimator`` is None; see
        [`BaseCalibrator`][skcal.BaseCalibrator].
    cv, ensemble, weight_type, response_method, sensitive_column, n_jobs, verbose
        As in [`RecalibratedClassifier`][skcal.RecalibratedClassifier].

    Attributes
    ----------
    actions_ : ndarray of shape (n_actions,)
        What ``predict`` gives: a DataFrame's column names, the classes for a square
        array, or else the columns' numbers.
    threshold_ : float, ndarray or None
        For two classes and a fixed table, the probability of ``classes_[1]`` at which
        the action changes; an array, unless there is just one such value.
    risk_coverage_ : DataFrame
        For each ``cutoff`` on the expected cost, or with ``capacity`` on the expected
        saving: the share of rows ``automated``, their held-out ``error``, and its upper
        ``bound`` in the worst group. ``chosen`` marks the cut-off in use.
    labels_needed_ : float or None
        If nothing is certified, about how many labels would certify something with a
        chance of 80%; infinite if none would, or if the rows are too few to tell.
    estimator_, estimators_, calibrator_, classes_
        As in the wrapper.

    See Also
    --------
    skcal.best_action : The same actions for given probabilities.
    skcal.plot.DecisionCurveDisplay : Draws ``risk_coverage_``.

    References
    ----------
    Angelopoulos, Bates, Candès, Jordan and Lei (2025), "Learn then Test: Calibrating
    Predictive Algorithms to Achieve Risk Control", Annals of Applied Statistics.

    Examples
    --------
    >>> import pandas as pd
    >>> from skcal import DecisionClassifier
    >>> costs = pd.DataFrame({"lend": [-1, 4], "decline": [0, 0]}, ["repays", "sinks"])
    >>> scores = [0.01] * 500 + [0.4] * 500
    >>> y = ["repays"] * 495 + ["sinks"] * 205 + ["repays"] * 300
    >>> lender = DecisionClassifier(None, costs=costs).fit(scores, y)
    >>> lender.predict([0.01, 0.4]).tolist(), lender.threshold_
    (['lend', 'decline'], 0.2)
    >>> triage = DecisionClassifier(None, max_error=0.05).fit(scores, y)
    >>> triage.needs_review([0.01, 0.4]).tolist()
    [False, True]
    """

    # A decision ends a pipeline.
    transform = available_if(lambda _: False)(RecalibratedClassifier.transform)
    fit_transform = available_if(lambda _: False)(RecalibratedClassifier.fit_transform)

    _own_units = False

    def __init__(
        self,
        estimator: Any,
        calibrator: Any = None,
        *,
        costs: Any = None,
        max_error: float | None = None,
        capacity: float | None = None,
        confidence: float = 0.9,
        intersect: bool = True,
        input_type: str = "proba",
        classes: Any = None,
        cv: Any = 5,
        ensemble: bool | str = "auto",
        weight_type: str = "auto",
        response_method: str = "auto",
        sensitive_column: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            estimator,
            calibrator,
            cv=cv,
            ensemble=ensemble,
            weight_type=weight_type,
            response_method=response_method,
            sensitive_column=sensitive_column,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.costs = costs
        self.max_error = max_error
        self.capacity = capacity
        self.confidence = confidence
        self.intersect = intersect
        self.input_type = input_type
        self.classes = classes

    def predict(
        self, X: Any, sensitive_features: Any = None, *, features: Any = None
    ) -> Array:
        """Return each row's action of least expected cost, reviewed or not."""
        chosen = self._rule.actions(*self._evidence(X, sensitive_features, features))
        # No tensor holds text.
        if self.actions_.dtype.kind not in "biuf":
            return self.actions_[to_numpy(chosen)]
        return namespace(chosen).lookup(self.actions_, chosen)

    def needs_review(
        self, X: Any, sensitive_features: Any = None, *, features: Any = None
    ) -> Array:
        """Mark the rows for a person; none without ``max_error`` or ``capacity``.

        All groups share one cut-off, so only a per-group calibrator needs them here.
        """
        return self._is_reviewed(*self._evidence(X, sensitive_features, features))

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        sensitive_features: Any = None,
        *,
        features: Any = None,
    ) -> float:
        """Return minus the mean cost of the actions, over all rows."""
        if self._rule.costs is None:
            metadata = {"sensitive_features": sensitive_features, "features": features}
            return self._accuracy(X, y, sample_weight, **metadata) - 1
        proba, units = map(to_numpy, self._evidence(X, sensitive_features, features))
        rows = check_rows(X, y, sample_weight)
        codes = np.zeros(len(rows), dtype=np.intp)
        codes[rows.weight > 0] = encode_labels(rows.with_weight().y, self.classes_)
        incurred = self._rule.outcomes(proba, units, codes).incurred
        return 0 - float(np.average(incurred, weights=rows.weight))

    @property
    def _rule(self) -> Rule:
        check_is_fitted(self)
        return Rule(self._costs, self._rates)

    def _is_reviewed(self, proba: Tensor, units: Tensor) -> Tensor:
        return self._rule.priority(proba, units, self._by_saving) > self._cutoff

    def _evidence(
        self, X: Any, sensitive_features: Any, features: Any
    ) -> tuple[Tensor, Tensor]:
        """Return the probabilities, and the columns by which costs grow."""
        proba = self._proba(X, sensitive_features=sensitive_features, features=features)
        if not self._rates:
            return proba, None
        if features is None and self._own_units:
            raise ValueError(
                "The costs were read from features= in fit, and X cannot stand in for "
                "them. Pass features= here too. In a search, turn metadata routing on."
            )
        table = features_or_X(self.estimator, X, check_features(features, X))
        return proba, namespace(proba).constant(self._rule.units(table))

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        given: dict[str, Any],
        params: dict[str, Any],
    ) -> tuple[Rows, HeldOutScores]:
        self._check_parameters(y)
        self._own_units = False
        rows, held_out = super()._fit(X, y, sample_weight, given, params)
        rule, self.actions_ = Rule.of(self.costs, self.classes_)
        self._costs, self._rates = rule
        self._own_units = bool(rule.rates) and rows.whole_features is not None
        self._by_saving, self.threshold_ = self.capacity is not None, None
        if len(self.classes_) == 2 and not rule.rates:
            found = rule.thresholds()
            self.threshold_ = float(found[0]) if len(found) == 1 else found
        self._set_cutoff(self._risk_coverage(rows, held_out))
        return rows, held_out

    def _check_parameters(self, y: Any) -> None:
        check_number("confidence", self.confidence, at_least=0.5, below=1)
        check_flag("intersect", self.intersect)
        if self.capacity is not None:
            check_number("capacity, a share,", self.capacity, at_least=0, below=1)
        if self.max_error is not None and self.costs is None:
            check_number("max_error, a rate,", self.max_error, above=0, below=1)
        elif self.max_error is not None:
            check_number("max_error", self.max_error)
        if is_multilabel(y) or is_multilabel_map(self.calibrator):
            raise ValueError(
                "DecisionClassifier takes one label per row, and y is multilabel. Fit "
                "one for each label."
            )
        if self.estimator is None:
            if self.sensitive_column is not None:
                raise ValueError(
                    "Without an estimator, every column of X is a score. Leave out "
                    "sensitive_column, and pass the groups as sensitive_features."
                )
            refuse_own_declarations(
                [self.calibrator], self.input_type, self.classes, "DecisionClassifier"
            )
        elif self.input_type != "proba" or self.classes is not None:
            raise ValueError(
                "input_type and classes describe saved scores. Leave them out, or pass "
                "estimator=None."
            )

    def _risk_coverage(self, rows: Rows, held_out: HeldOutScores) -> RiskCoverage:
        rule, weighted = self._rule, rows.with_weight()

        def units(sample: Sample) -> Array | None:
            return rule.units(sample.whole_features, sample.positions)

        def priority(sample: Sample) -> Array:
            return rule.priority(sample.scores.proba(), units(sample), self._by_saving)

        # The default map learns too little of any one label to flatter a mere table.
        refits = self.max_error is not None or self.calibrator is not None
        is_frozen = unwrap(self.calibrator_).is_frozen
        refit = self._map_for(rows) if refits and not is_frozen else None
        sample, order = cross_fitted(
            held_out, self.calibrator_, self.weight_type, priority, refit
        )
        cutoffs = even_cutoffs(order, sample.weight)
        self._cutoff = np.inf
        if self.capacity is not None:
            self._cutoff = cutoff_for(order, sample.weight, self.capacity)
            cutoffs = np.union1d(cutoffs, self._cutoff)
        membership = None
        if rows.sensitive_features is not None:
            # A population that no fold holds out is still promised its bound.
            at = np.searchsorted(weighted.positions, sample.positions)
            membership = replace(
                weighted.membership, codes=weighted.membership.codes[:, at]
            )
        if self.max_error is not None:
            warn_of_few_clusters(sample)
        costs = rule.outcomes(sample.scores.proba(), units(sample), sample.y)
        return RiskCoverage.of(
            Observations.of(sample), costs, order, cutoffs, membership, self.confidence
        )

    def _set_cutoff(self, curve: RiskCoverage) -> None:
        """Choose among the cut-offs, or check the one that the capacity gives."""
        limit, level, self.labels_needed_ = self.max_error, self.confidence, None
        chosen: int | None = int(np.searchsorted(curve.cutoffs, self._cutoff))
        if limit is not None and self.capacity is None:
            chosen = curve.widest_certified(limit, level)
            self._cutoff = -np.inf if chosen is None else float(curve.cutoffs[chosen])
            if chosen is None:
                needed = self.labels_needed_ = curve.labels_needed(
                    limit, level, slice(None)
                )
                advice = curve.advice(limit, level, needed, slice(None))
                warn(
                    f"These rows certify no automation at max_error={limit}, so every "
                    f"row needs a review. {advice}"
                )
        elif limit is not None and curve.bounds[chosen].max() > limit:
            among = slice(chosen, int(chosen or 0) + 1)
            advice = curve.advice(
                limit, level, curve.labels_needed(limit, level, among), among
            )
            if (widest := curve.widest_certified(limit, level)) is not None:
                advice += (
                    f" A capacity of {readable(1 - curve.automated[widest])} would do."
                )
            raise ValueError(
                f"max_error={limit} and capacity={self.capacity} cannot both hold for "
                f"the rows that are left. {advice}"
            )
        self.risk_coverage_ = curve.table(chosen)

    def _fit_models(
        self, rows: Rows, y: Any, sample_weight: Any, params: dict[str, Any]
    ) -> HeldOutScores:
        if self.estimator is not None:
            # Costs of the wrong shape should not wait for the model.
            if (
                rows.weight.all()
                and len(classes := np.unique(rows.y)) > 1
                and not unwrap(self.estimator).is_frozen
            ):
                rule = Rule.of(self.costs, classes)[0]
                rule.units(features_or_X(self.estimator, rows.X, rows.whole_features))
            return super()._fit_models(rows, y, sample_weight, params)
        if params:
            raise TypeError(
                f"Without an estimator, {sorted(params)} would go unused. Leave them "
                "out."
            )
        self.estimator_ = None
        self._check_score_names(rows.whole_X, reset=True)
        self.n_features_in_ = (*np.shape(rows.X), 1)[1]
        return HeldOutScores.of_scores(
            rows.with_weight(),
            y,
            sample_weight,
            rows.groups,
            self.input_type,
            self.classes,
        )

    def _scores(self, rows: NewRows) -> list[Tensor]:
        if self.estimator is not None:
            return super()._scores(rows)
        check_column_names(rows.X, self.classes_)
        self._check_score_names(rows.X, reset=False)
        # The map was fitted to an array, and would warn of a table's names.
        return [np.asarray(rows.X) if column_names(rows.X) else rows.X]

    def _check_score_names(self, X: Any, *, reset: bool) -> None:
        """Record the names of saved scores, or refuse a table with other names."""
        if reset or (column_names(X) and hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=reset, skip_check_array=True, ensure_2d=False)

    def _reads_scores(self) -> bool:
        return self.estimator is None

    def _uses_features(self) -> bool:
        return self._own_units or super()._uses_features()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = None
        return tags
