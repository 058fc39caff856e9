import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from skcal import UtilityPatching, best_action, utilities
from skcal.metrics import expected_cost
from skcal.metrics import utility_calibration_error as uc
from skcal.utilities import Custom, Decision, Linear, RandomLinear, Rank, TopK, Union
from tests.simulate import predictions

Y, PROBA = predictions()
NAMES = np.array(["a", "b", "c"])
COSTS = pd.DataFrame({"wait": [0, 5, 9], "act": [3, 2, 1]}, index=NAMES)


def test_labelled_tables_align_by_class():
    y = NAMES[Y]
    expected = uc(Y, PROBA, utility=Decision(COSTS.to_numpy()))
    assert uc(y, PROBA, utility=Decision(COSTS.iloc[::-1])) == expected
    assert uc(y, PROBA, utility=Decision(COSTS.reset_index(drop=True))) == expected
    expected = uc(Y, PROBA, utility=Linear([0, 5, 9]))
    for payoffs in (COSTS["wait"][::-1], {"c": 9, "a": 0, "b": 5}, COSTS[["wait"]].T):
        assert uc(y, PROBA, utility=Linear(payoffs)) == expected


def test_a_default_index_that_overlaps_the_labels_is_ambiguous():
    with pytest.raises(ValueError, match="labelled with each class"):
        uc(Y + 1, PROBA, utility=Decision(COSTS.reset_index(drop=True)))


@pytest.mark.parametrize(
    ("utility", "message"),
    [
        (Decision(COSTS.to_numpy().T), "transpose"),
        (Decision(COSTS.T), "transpose"),
        (Decision([1, 2, 3]), "n_classes, n_actions"),
        (Decision(np.full((3, 2), np.inf)), "infinity"),
        (Linear([1, 2]), "each of the 3 classes"),
        (Rank([1, 0]), "each of the 3 ranks"),
        (TopK(4), "at most"),
        (TopK(0), "at least 1"),
        (Union([]), "non-empty"),
        (Custom(lambda p: p[:, 0]), "per row and class"),
        (RandomLinear(0), "n_utilities"),
        ("top", "top_class"),
        (COSTS, "Wrap a cost matrix in Decision"),
    ],
)
def test_bad_utilities_name_the_cause(utility, message):
    with pytest.raises((TypeError, ValueError), match=message):
        uc(NAMES[Y], PROBA, utility=utility)


ARGUMENTS = {
    "Linear": [[0, 30_000, 50_000]],
    "Rank": [[5, 1, 0]],
    "Decision": [1000 * COSTS.to_numpy()],
    "Custom": [np.sqrt],
    "Union": [["top_class", RandomLinear(3)]],
}


@pytest.mark.parametrize("update", ["entropic", "euclidean"])
@pytest.mark.parametrize("name", utilities.__all__)
def test_every_utility_clones_pickles_and_can_be_patched(name, update):
    utility = getattr(utilities, name)(*ARGUMENTS.get(name, []))
    before = uc(Y, PROBA, utility=utility)
    assert uc(Y, PROBA, utility=pickle.loads(pickle.dumps(clone(utility)))) == before
    patching = UtilityPatching(
        utility=utility, init="passthrough", update=update, tol=before / 3
    )
    assert uc(Y, patching.fit_transform(PROBA, Y), utility=utility) <= before / 3


def test_a_custom_function_cannot_change_the_predictions():
    def destructive(proba):
        proba[:] = [0, 5, 9]
        return proba

    expected = uc(Y, PROBA, utility=Linear([0, 5, 9]))
    assert uc(Y, PROBA, utility=Custom(destructive)) == pytest.approx(expected)


def test_best_action_and_expected_cost():
    actions = (PROBA @ COSTS.to_numpy()).argmin(axis=1)
    np.testing.assert_array_equal(best_action(PROBA, COSTS.to_numpy()), actions)
    named = best_action(PROBA[:, ::-1], COSTS, labels=NAMES[::-1])
    np.testing.assert_array_equal(named, COSTS.columns[actions])
    unsorted = best_action(PROBA, COSTS.iloc[::-1], labels=NAMES)
    np.testing.assert_array_equal(unsorted, named)
    cost = expected_cost(NAMES[Y], PROBA, costs=COSTS.iloc[::-1])
    assert cost == pytest.approx(COSTS.to_numpy()[Y, actions].mean())


def test_a_tie_between_actions_goes_to_the_first():
    costs = np.array([[0, 3], [7, 0]])
    assert best_action([0.29, 0.3, 0.31], costs).tolist() == [0, 0, 1]
    assert best_action([0.29, 0.3, 0.31], costs[:, ::-1]).tolist() == [1, 0, 0]
