"""The game between a learner, who fits, and nature, who weights the groups.

Nature maximises the entropy: the least penalised loss that the learner can reach at the
given weights. Each fit gives a cutting plane of this concave function, and a level
method picks the weights of the next fit.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._arrays import Array
from .._estimator import progress
from .._inputs import Membership, warn
from ..ambiguity import AmbiguitySet
from ._adversary import Adversary
from ._cut_models import PopulationCutModel, RowCutModel
from ._learners import Player

# Dual values below this are the interior-point solver's zeros.
SMALLEST_MIX = 1e-6
# A step stops this far along its way, so that no group's weight ever reaches zero.
STEP = 0.999
# The part of the model's promised gain that a step aims for: at first, and after a step
# that fell short. While steps deliver, the part left out shrinks tenfold each time.
FIRST_AIM, CAUTIOUS_AIM = 0.9, 0.6
DELIVERED = 0.85
FEW_GROUPS, SHARPENING_FITS = 10, 8
# cvxpy's solver resolves no less than this.
SMALLEST_GAP = 1e-7


class Blend(NamedTuple):
    """A mix of the learner's fits, with a bound on its penalised worst case."""

    members: list[Any]
    mix: Array
    penalty: float
    bound: float


@dataclass(frozen=True)
class Saddle:
    """Nature's weights, the entropy that they reach, and the learner's answer."""

    weights: Array
    entropy: float
    blend: Blend
    n_fits: int

    @property
    def gap(self) -> float:
        """How far the blend's worst case may lie above the least possible."""
        return self.blend.bound - self.entropy

    def warn_if_unfinished(self, tol: float) -> None:
        """Warn if the fits ran out before the gap closed."""
        if self.gap > tol:
            warn(
                f"The min-max fit stopped after {self.n_fits} weighted fit(s) with a "
                f"gap of {self.gap:.2g}, above tol={tol:g}. Raise max_iter or tol.",
                ConvergenceWarning,
            )


class Game:
    """The fits made so far, which serve every ambiguity set that is played."""

    def __init__(
        self,
        learner: Player,
        membership: Membership,
        baselines: Array,
        *,
        by_row: bool = False,
        price: float = 0.0,
        floor: float = 0.0,
    ) -> None:
        """Take the populations, single rows if ``by_row``, and nature's terms."""
        self.learner, self.membership, self.by_row = learner, membership, by_row
        self.price, self.floor = price, floor
        self.baselines, sizes = baselines, membership.totals(learner.weight)
        self.shares = sizes / sizes.sum()
        self.members: list[Any] = []
        self.cuts: list[Array] = []
        self.offsets: list[float] = []
        self.fitted_at: list[Array] = []
        self.n_fits = 0

    def population_means(self, row_values: Array) -> Array:
        """Return the weighted mean of each group."""
        return self.membership.means(row_values, self.learner.weight)

    def adversary(self, ambiguity: AmbiguitySet) -> Adversary:
        """Return nature, with this set to choose from."""
        return Adversary(ambiguity, self.shares, self.price, self.floor)

    def play(
        self,
        adversary: Adversary,
        tol: float,
        max_iter: int,
        *,
        verbose: bool = False,
        certify: bool = True,
    ) -> Saddle:
        """Fit until the gap is at most ``tol``, or ``max_iter`` times."""
        alone, weights = adversary.has_no_choice, adversary.start
        # What was reached inside a smaller set is a head start on this one.
        visited = [w for w in self.fitted_at if adversary.surely_allows(w)]
        model = (
            RowCutModel(adversary.ambiguity, self.shares, np.array([*visited, weights]))
            if self.by_row
            else PopulationCutModel(adversary)
        )
        best: Blend | None = None
        aim, entropy, promised = FIRST_AIM, 0.0, 0.0
        for n_fits in progress(range(1, max_iter + 1), verbose, "Min-max fits"):
            self._fit(weights, best)
            visited.append(weights)
            cuts, offsets = np.array(self.cuts), np.array(self.offsets)
            # A fit that is not exact may lose to another fit at its own weights.
            reached = np.array(
                [(cuts @ w + offsets).min() - adversary.cost(w) for w in visited]
            )
            if n_fits > 1 and len(visited) > 1:
                delivered = reached[-1] - entropy >= DELIVERED * promised
                aim = 1 - (1 - aim) / 10 if delivered else CAUTIOUS_AIM
            centre, entropy = visited[reached.argmax()], float(reached.max())

            if best is None or best.bound - entropy > tol:
                if alone:
                    mix = np.eye(len(cuts))[(cuts @ centre + offsets).argmin()]
                else:
                    peak = model.peak(cuts, offsets, entropy)
                    mix = peak.mix
                # Among blends that are good enough, one estimator beats several.
                best = min(
                    self._blends(mix, adversary) + ([best] if best else []),
                    key=lambda b: (max(b.bound - entropy, tol), len(b.mix), b.bound),
                )
            saddle = Saddle(centre, entropy, best, n_fits)
            if alone or saddle.gap <= tol:
                if not (certify and n_fits < max_iter and self.learner.tighten()):
                    break
                # Only the fits from here on prove a lower bound.
                weights, visited, self.fitted_at = centre, [], []
                continue

            if len(self.cuts) > len(cuts):
                peak = model.peak(np.array(self.cuts), np.array(self.offsets), entropy)
            promised = aim * (peak.value - entropy)
            target = model.nearest_at_level(centre, entropy + promised)
            if target is None:
                # The model is concave, so this point reaches the level too.
                target = centre + aim * (peak.weights - centre)
            weights = centre + STEP * (target - centre)
        return saddle

    def sharpen(
        self, saddle: Saddle, adversary: Adversary, tol: float, max_iter: int
    ) -> Saddle:
        """Spend a few more fits on Q*, which a small gap alone leaves loose.

        The entropy is flat at its peak. Only with few groups do a few fits help.
        """
        spare = min(SHARPENING_FITS, max_iter - saddle.n_fits)
        goal, before = max(tol / 1000, SMALLEST_GAP), self.n_fits
        few = self.learner.exact and 1 < len(self.shares) <= FEW_GROUPS
        if adversary.has_no_choice or not (
            few and spare > 1 and goal < saddle.gap <= tol
        ):
            return saddle
        again = self.play(adversary, goal, spare)
        simpler = len(again.blend.mix) <= len(saddle.blend.mix)
        best = again if simpler and again.gap < saddle.gap else saddle
        return replace(best, n_fits=saddle.n_fits + self.n_fits - before)

    def _fit(self, weights: Array, best: Blend | None) -> None:
        if any(weights is each for each in self.fitted_at):
            return
        if weights is self.shares and not self.members:
            self._add_cut(self.learner.pooled)
        else:
            factor = self.membership.by_row(weights / self.shares)
            start = None if best is None else best.members[best.mix.argmax()]
            self._add_cut(self.learner.fit(self.learner.weight * factor, start))
        self.fitted_at.append(weights)
        self.n_fits += 1

    def _add_cut(self, member: Any) -> None:
        losses = self.population_means(self.learner.row_losses(member))
        self.members.append(member)
        self.cuts.append(losses - self.baselines)
        self.offsets.append(self.learner.penalty(member))

    def _blends(self, mix: Array, adversary: Adversary) -> list[Blend]:
        """Blend predictions by ``mix`` and, where the learner can, parameters too."""
        used = np.flatnonzero(mix > SMALLEST_MIX)
        mix = mix[used] / mix[used].sum()
        # The loss is convex in the prediction, so the mean cut bounds the blend's.
        losses = mix @ np.array([self.cuts[index] for index in used])
        penalty = float(mix @ np.array(self.offsets)[used])
        bound = adversary.worst_case(losses) + penalty
        mixed = Blend([self.members[index] for index in used], mix, penalty, bound)
        if len(used) == 1 or not self.learner.merges:
            return [mixed]
        # The merged predictor costs no fit, and its cut is the tighter one.
        self._add_cut(mixed.mix @ np.array(mixed.members))
        penalty = self.offsets[-1]
        bound = adversary.worst_case(self.cuts[-1]) + penalty
        return [mixed, Blend([self.members[-1]], np.ones(1), penalty, bound)]
