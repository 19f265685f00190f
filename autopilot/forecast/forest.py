"""A quantile forest: scikit-learn grows the trees, and each leaf keeps the median and a high quantile.

Once grown it is plain arrays, so it is stored without pickle and used without scikit-learn.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from autopilot.forecast.compiled import compiled
from autopilot.model.columns import Floats, Integers

N_TREES = 12
MIN_ROWS_PER_LEAF = 20
SHARE_OF_FEATURES = 0.35


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, end to end."""

    roots: Integers
    feature: Integers
    threshold: Floats
    #: The next node at or below the threshold, and above it. Negative at a leaf.
    children: Integers
    #: For a leaf: the median, and the distance from there to the quantile.
    leaves: Floats

    @classmethod
    def grow(cls, features: Floats, outcomes: Floats, weights: Floats, share: float) -> Self:
        """Each row of `outcomes` and `weights` holds several samples of what followed that row's features."""
        # It takes a second to import, and is needed once a day.
        from sklearn.ensemble import ExtraTreesRegressor

        grower = ExtraTreesRegressor(
            N_TREES, min_samples_leaf=MIN_ROWS_PER_LEAF, max_features=SHARE_OF_FEATURES, random_state=0
        )
        grower.fit(features, np.column_stack([outcomes.mean(axis=1), outcomes.max(axis=1)]))
        trees = [estimator.tree_ for estimator in grower.estimators_]
        roots = np.cumsum([0] + [tree.node_count for tree in trees])
        children = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
        children = [np.where(own < 0, -1, own + root) for own, root in zip(children, roots, strict=False)]

        order = np.argsort(outcomes, axis=None, kind="stable")
        median, high = (
            _leaf_quantiles(
                np.ascontiguousarray(grower.apply(features) + roots[:-1]),
                order // outcomes.shape[1],
                outcomes.ravel()[order].astype(float),
                weights.ravel()[order].astype(float),
                np.array([0.5, share]),
                roots[-1],
            )
        ).T
        return cls(
            roots=roots[:-1].astype(np.int32),
            feature=np.concatenate([tree.feature for tree in trees]).astype(np.int32),
            threshold=np.concatenate([tree.threshold for tree in trees]),
            children=np.concatenate(children).astype(np.int32),
            leaves=np.column_stack([median, high - median]),
        )

    def predict(self, features: Floats) -> tuple[Floats, Floats]:
        """The median and the distance to the quantile, as the mean over the trees."""
        rows = np.ascontiguousarray(features, np.float32)
        found = _walk(self.roots, self.feature, self.threshold, self.children, self.leaves, rows)
        return found[:, 0], found[:, 1]

    def is_sound(self, n_features: int) -> bool:
        """Whether every walk stays inside the arrays and ends. Compiled code does not check."""
        n_nodes = len(self.feature)
        if not (self.children.shape == self.leaves.shape == (n_nodes, 2) and len(self.threshold) == n_nodes):
            return False
        inner = np.flatnonzero(self.children[:, 0] >= 0)
        return bool(
            ((self.roots >= 0) & (self.roots < n_nodes)).all()
            and ((self.children[inner] > inner[:, None]) & (self.children[inner] < n_nodes)).all()
            and ((self.feature[inner] >= 0) & (self.feature[inner] < n_features)).all()
        )


@compiled
def _leaf_quantiles(
    leaf: Integers, row: Integers, values: Floats, weights: Floats, shares: Floats, n_nodes: int
) -> Floats:
    """`values` is sorted, and value i belongs to the leaves `leaf[row[i]]`."""
    total, seen = np.zeros(n_nodes), np.zeros(n_nodes)
    for sample in range(len(values)):
        for tree in range(leaf.shape[1]):
            total[leaf[row[sample], tree]] += weights[sample]
    found = np.zeros((n_nodes, len(shares)))
    for sample in range(len(values)):
        for tree in range(leaf.shape[1]):
            node = leaf[row[sample], tree]
            for column in range(len(shares)):
                if seen[node] < shares[column] * total[node]:
                    found[node, column] = values[sample]
            seen[node] += weights[sample]
    return found


@compiled
def _walk(
    roots: Integers, feature: Integers, threshold: Floats, children: Integers, leaves: Floats, rows: Floats
) -> Floats:
    found = np.zeros((len(rows), 2))
    for root in roots:
        for row in range(len(rows)):
            node = root
            while children[node, 0] >= 0:
                node = children[node, int(rows[row, feature[node]] > threshold[node])]
            found[row, 0] += leaves[node, 0] / len(roots)
            found[row, 1] += leaves[node, 1] / len(roots)
    return found
