"""How often each 95% interval misses the truth, and each 5% test raises a false alarm.

    python examples/benchmarks/interval_coverage.py --trials 300
    python examples/benchmarks/interval_coverage.py --checks bounds --outcomes rare

Intervals are tried on each of ``--models`` in turn, and tests on the calibrated one.
To add a check, write a function of a ``Trial`` that returns whether it missed, or a
dict of such answers, and decorate it with ``check``.
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri, rel_entr
from sklearn.utils.parallel import Parallel, delayed

from skcal import MultiDistributionCalibrator, TemperatureScaling, metrics
from skcal._estimator import check_predictions
from skcal.metrics._validation import reliability, smooth_reliability
from skcal.model_selection import compare_calibrators
from skcal.report import validate
from skcal.report._differences import differences, money
from skcal.utilities import ClassWise, Decision


@dataclass(frozen=True)
class Outcome:
    """A population whose true log odds are normal, and a way to sample it."""

    n_rows: int
    mean: float
    spread: float
    group_size: int = 1
    # Within a group, of the log odds and of the luck that decides the label.
    correlation: float = 0.0
    # One negative in this many is kept, and weighted back.
    thinning: int = 1
    # The spread of the logarithm of an amount that multiplies each weight.
    amounts: float = 0.0
    # The same, of a whole survey weight.
    survey: float = 0.0
    # If set, log odds are rounded to this step, and the rows added up to counts.
    grade: float = 0.0

    def log_odds(self, risk: np.ndarray) -> np.ndarray:
        odds = self.mean + self.spread * risk
        return self.grade * np.round(odds / self.grade) if self.grade else odds


OUTCOMES = {
    "common": Outcome(500, -0.5, 1.5),
    "rare": Outcome(1500, -5.8, 1.0),
    "clustered": Outcome(500, -0.5, 1.5, group_size=10, correlation=0.7),
    "downsampled": Outcome(10_000, -5.8, 1.0, thinning=50),
    "rare, clustered": Outcome(1500, -5.8, 1.0, group_size=10, correlation=0.95),
    "downsampled amounts": Outcome(10_000, -5.8, 1.0, thinning=50, amounts=0.7),
    "5 sites": Outcome(500, -0.5, 1.5, group_size=100, correlation=0.1),
    "survey": Outcome(1000, -2.0, 1.2, survey=0.8),
    "counts": Outcome(50_000, -4.0, 1.0, grade=0.25),
}
# What each model adds to the true log odds.
MODELS = {"calibrated": 0.0, "too low": -0.4, "too high": 0.7}


@dataclass(frozen=True)
class Trial:
    """One sample. ``given`` holds the keywords that describe it to a metric."""

    y: np.ndarray
    proba: np.ndarray
    given: dict
    outcome: Outcome
    shift: float
    seed: int

    @property
    def population(self) -> tuple[np.ndarray, np.ndarray]:
        """The predictions and the true chances of a grid of equally likely rows."""
        odds = self.outcome.log_odds(ndtri((np.arange(4000) + 0.5) / 4000))
        return expit(odds + self.shift), expit(odds)

    def truth(self, metric: Callable, **arguments: Any) -> Any:
        """Return a metric's value in the population."""
        proba, chance = self.population
        y, weight = np.repeat([0, 1], len(proba)), np.append(1 - chance, chance)
        return metric(y, np.tile(proba, 2), sample_weight=weight, **arguments)


def draw(outcome: Outcome, shift: float, seed: int) -> Trial:
    """Sample the population. Correlation leaves each row's own chance as it is."""
    rng = np.random.default_rng([seed, outcome.n_rows])
    group = np.arange(outcome.n_rows) // outcome.group_size
    shared, own = rng.normal(size=(2, 2, outcome.n_rows))
    risk, luck = (
        np.sqrt(outcome.correlation) * shared[:, group]
        + np.sqrt(1 - outcome.correlation) * own
    )
    odds = outcome.log_odds(risk)
    y = (ndtr(luck) < expit(odds)).astype(int)
    kept = (y == 1) | (rng.random(len(y)) < 1 / outcome.thinning)
    given = {"labels": [0, 1]}
    if outcome.group_size > 1:
        given["groups"] = group[kept]
    if outcome.thinning > 1 or outcome.amounts:
        weight = np.where(y, 1, outcome.thinning)
        weight = weight * rng.lognormal(0, outcome.amounts, len(y))
        given |= {"sample_weight": weight[kept]}
    if outcome.survey:
        given["sample_weight"] = np.ceil(rng.lognormal(3, outcome.survey, len(y)))
    if outcome.grade:
        (odds, y), given["sample_weight"] = np.unique(
            [odds, y], axis=1, return_counts=True
        )
        return Trial(y.astype(int), expit(odds + shift), given, outcome, shift, seed)
    return Trial(y[kept], expit(odds + shift)[kept], given, outcome, shift, seed)


CHECKS = {}


def check(*, is_test: bool = False, share: float = 1.0) -> Callable:
    """Register a check. A test sees calibrated models only; a slow one fewer trials."""

    def register(function: Callable) -> Callable:
        CHECKS[function.__name__] = function, is_test, share
        return function

    return register


def outside(truth: float, low: float, high: float) -> bool:
    """Tell whether an interval misses, by more than rounding."""
    return not low - 1e-9 <= truth <= high + 1e-9


def break_even(trial: Trial) -> np.ndarray:
    """Return costs under which acting pays from the median risk on."""
    return np.array([[0, 1], [np.exp(-trial.outcome.mean), 0]])


@check(is_test=True)
def audit(trial: Trial) -> dict[str, bool]:
    """Alarm on a calibrated model."""
    utilities = {"default": None, "costs": Decision(break_even(trial))}
    given = trial.given | {"n_resamples": 99, "random_state": trial.seed}
    return {
        name: metrics.audit_utility(trial.y, trial.proba, utility=u, **given).p_value
        <= 0.05
        for name, u in utilities.items()
    }


@check()
def bounds(trial: Trial) -> bool:
    """Miss the true error."""
    found = metrics.utility_error_bounds(
        trial.y, trial.proba, random_state=trial.seed, **trial.given
    )
    truth = trial.truth(metrics.utility_calibration_error)
    return outside(truth, found.lower, found.upper)


@check()
def posterior(trial: Trial) -> bool:
    """Miss the true error."""
    found = metrics.utility_error_posterior(
        trial.y, trial.proba, n_draws=200, random_state=trial.seed, **trial.given
    )
    return outside(trial.truth(metrics.utility_calibration_error), *found.interval())


@cache
def model_of_one_group() -> MultiDistributionCalibrator:
    """Return a model whose worst group is the reported one, so no slack helps."""
    trial = draw(OUTCOMES["common"], 0.0, 0)
    model = MultiDistributionCalibrator(TemperatureScaling())
    return model.fit(trial.proba, trial.y, sensitive_features=np.zeros(len(trial.y)))


@check()
def group_report(trial: Trial) -> dict[str, bool]:
    """Miss a group's true loss, or fall below its true calibration term."""
    (row,) = metrics.group_report(
        trial.y,
        trial.proba,
        sensitive_features=np.zeros(len(trial.y)),
        model=model_of_one_group(),
        calibrator=TemperatureScaling(fit_intercept=True),
        utility="top_class",
        n_resamples=1,
        **trial.given,
    ).itertuples()
    proba, chance = trial.population
    loss = -np.mean(chance * np.log(proba) + (1 - chance) * np.log1p(-proba))
    term = np.mean(rel_entr(chance, proba) + rel_entr(1 - chance, 1 - proba))
    return {
        "loss": outside(loss, row.loss_low, row.loss_high),
        "calibration_bound": outside(term, 0, row.calibration_bound),
    }


@check(is_test=True, share=1 / 3)
def decision_guarantee(trial: Trial) -> bool:
    """Refute the best rule, in two populations that are alike."""
    y, proba, given = trial.y, trial.proba, trial.given
    half = np.arange(len(y)) % 2
    if trial.outcome.grade:
        first = np.random.default_rng(trial.seed).binomial(given["sample_weight"], 0.5)
        given = given | {
            "sample_weight": np.append(first, given["sample_weight"] - first)
        }
        y, proba, half = np.tile(y, 2), np.tile(proba, 2), np.repeat([0, 1], len(y))
    return not metrics.decision_guarantee(
        y,
        proba,
        sensitive_features=half,
        costs=break_even(trial),
        n_resamples=39,
        random_state=trial.seed,
        **given,
    ).holds


@cache
def population_tables(outcome: Outcome, shift: float) -> dict[str, Any]:
    """Return the true statistics, and those at some quantiles of the predictions."""
    trial = draw(outcome, shift, 0)
    proba, chance = trial.population
    cuts = np.quantile(proba, [0.1, 0.5, 0.9])
    statistics = trial.truth(metrics.validation_statistics)["estimate"]
    # The distances are to the true chances, not to a smoothed version of them.
    gap = abs(chance - proba)
    statistics[["ici", "e50", "e90"]] = gap.mean(), *np.quantile(gap, [0.5, 0.9])
    return {
        "cuts": cuts,
        "statistics": statistics,
        "net_benefit": trial.truth(metrics.net_benefit, thresholds=cuts)["model"],
        "rates": trial.truth(metrics.reliability_table, bins=cuts)["observed"],
    }


def misses(truth: pd.Series, table: pd.DataFrame) -> pd.Series:
    """Tell which of a table's intervals miss; one that is not given is left out."""
    rows = table.dropna(subset="lower")
    ends = zip(truth.loc[rows.index], rows["lower"], rows["upper"], strict=True)
    return pd.Series([outside(*each) for each in ends], rows.index)


@check()
def validation_statistics(trial: Trial) -> dict[str, bool]:
    """Miss a statistic's value in the population."""
    table = metrics.validation_statistics(trial.y, trial.proba, **trial.given)
    truth = population_tables(trial.outcome, trial.shift)["statistics"]
    return misses(truth, table).to_dict()


@check(share=0.5)
def curves(trial: Trial) -> dict[str, float]:
    """Miss the truth at a threshold, in a bin or on the smooth curve, on average."""
    known = population_tables(trial.outcome, trial.shift)
    data, cuts = (trial.y, trial.proba), known["cuts"]
    benefit = metrics.net_benefit(*data, thresholds=cuts, **trial.given)
    rates = metrics.reliability_table(*data, bins=cuts, **trial.given)
    curve = smooth_reliability(check_predictions(*data, **trial.given), ClassWise(1))
    truth = np.interp(curve.predicted, *trial.population)
    return {
        "net_benefit": misses(known["net_benefit"], benefit).mean(),
        "reliability_table": misses(known["rates"], rates).mean(),
        "smooth band": curve.share @ ((truth < curve.low) | (truth > curve.high)),
    }


@check(is_test=True)
def bins(trial: Trial) -> dict[str, float]:
    """Accuse a bin of a calibrated model, or draw it outside its band, on average."""
    data = trial.y, trial.proba
    table = metrics.reliability_table(*data, **trial.given)
    rates = {"p_value": (table["p_value"] <= 0.05).mean()}
    sample = check_predictions(*data, **trial.given)
    utilities = {"band": ClassWise(1), "band of costs": Decision(break_even(trial))}
    for name, utility in utilities.items():
        drawn = reliability(sample, utility)
        rates[name] = np.mean(list(map(outside, drawn.realized, drawn.low, drawn.high)))
    return rates


@check(is_test=True, share=0.5)
def comparison(trial: Trial) -> bool:
    """Recommend a map for a calibrated model; with no event, none can be fitted."""
    if not trial.y.any():
        return False
    given = trial.given.copy()
    maps = [TemperatureScaling(fit_intercept=True)]
    found = compare_calibrators(
        None,
        trial.proba,
        trial.y,
        calibrators=maps,
        cv=2,
        classes=given.pop("labels"),
        **given,
    )
    return found.recommended != "uncalibrated"


@check(is_test=True)
def verdicts(trial: Trial) -> bool:
    """Accuse a calibrated model anywhere in a report with groups and segments."""
    rng = np.random.default_rng([trial.seed, 1])
    columns = {}
    if not trial.outcome.grade:
        own, site = rng.random((len(trial.y), 3)), trial.given.get("groups")
        own[:, 0] = own[:, 0] if site is None else rng.random(site.max() + 1)[site]
        columns = {"features": own, "sensitive_features": own[:, 0] // 0.25}
    report = validate(
        trial.y, trial.proba, random_state=trial.seed, **columns | trial.given
    )
    return report.verdicts["fails"].any()


def challenger(proba: np.ndarray) -> np.ndarray:
    """Return another model, which ranks the rows a little differently."""
    odds = np.log(proba / (1 - proba))
    return expit(odds + 0.9 * np.sin(3 * odds) - 0.3)


@cache
def true_differences(outcome: Outcome, shift: float) -> pd.Series:
    """Return the challenger's statistics less the model's, and the model's cost."""
    trial = draw(outcome, shift, 0)
    costs, figures = break_even(trial), []
    for model in lambda proba: proba, challenger:

        def measure(y: Any, proba: Any, model: Any = model, **given: Any) -> pd.Series:
            table = metrics.validation_statistics(y, model(proba), **given)["estimate"]
            table["cost"] = metrics.expected_cost(y, model(proba), costs=costs, **given)
            return table

        figures.append(trial.truth(measure))
    return pd.concat(
        [figures[1] - figures[0], pd.Series({"money": figures[0]["cost"]})]
    )


@check()
def paired(trial: Trial) -> dict[str, bool]:
    """Miss a difference between two models, or a cost per row."""
    both = {"old": trial.proba, "new": challenger(trial.proba)}
    given, decision = trial.given, Decision(break_even(trial))
    samples = {k: check_predictions(trial.y, v, **given) for k, v in both.items()}
    table = differences(samples, decision, 0.95).loc["new"]
    table.loc["money"] = money(samples, decision, 0.95)[0].loc["old"]
    return misses(true_differences(trial.outcome, trial.shift), table).to_dict()


def run(name: str, outcome: str, models: list[str], n_trials: int) -> list[tuple]:
    """Return the rate of misses of one check, for each answer that it gives."""
    function, is_test, share = CHECKS[name]
    shifts = [0.0] if is_test else [MODELS[model] for model in models]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        answers = [
            function(draw(OUTCOMES[outcome], shifts[seed % len(shifts)], seed))
            for seed in range(max(int(share * n_trials), 1))
        ]
    if not isinstance(answers[0], dict):
        return [(name, outcome, np.mean(answers))]
    rates = pd.DataFrame(answers).astype(float).mean()
    return [(f"{name}: {part}", outcome, rate) for part, rate in rates.items()]


def mean_upper_bound(n_trials: int) -> float:
    """Return the mean certificate of a calibrated model on 2,000 uniform scores."""
    draws = np.random.default_rng(0).random((n_trials, 2, 2000))
    return np.mean([metrics.utility_error_bounds(u < p, p).upper for p, u in draws])


def main() -> None:
    """Print the rates in percent."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--outcomes", nargs="+", choices=OUTCOMES, default=OUTCOMES)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[*MODELS])
    parser.add_argument("--n-jobs", type=int)
    options = parser.parse_args()
    results = Parallel(n_jobs=options.n_jobs)(
        delayed(run)(name, outcome, options.models, options.trials)
        for name in options.checks
        for outcome in options.outcomes
    )
    rows = [row for result in results for row in result]
    rates = pd.DataFrame(rows, columns=["check", "outcome", "rate"])
    table = rates.pivot_table("rate", "check", "outcome", sort=False)
    print((100 * table).round(1).to_string())
    if "bounds" in options.checks:
        upper = mean_upper_bound(max(options.trials // 4, 1))
        print(f"Mean upper bound on 2,000 uniform scores: {upper:.4f}")


if __name__ == "__main__":
    main()
