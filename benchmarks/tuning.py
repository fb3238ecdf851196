"""Compare the default clusterer with the manual's search, with masks and without."""

import numpy as np
from common import parse_arguments, print_table
from sklearn.model_selection import GridSearchCV
from subjects import SUBJECTS, load_labelled_pairs, select_split

from sklearn_colorseg import HierarchicalHistogramClusterer as Clusterer
from sklearn_colorseg import PerImage
from sklearn_colorseg.metrics import adjusted_rand_scorer
from sklearn_colorseg.model_selection import SameImageSplit

GRID = {
    "n_clusters": [None, 2],
    "min_peak_share": [0.0003, 0.003],
    "spatial_weight": [0.5, 0.8],
    "radius": [5, 12],
}
MAX_TRAINING_COUNT = 10


def compare_searches(pairs):
    """Return the held-out ARI of the default, and of the best parameters with and without masks."""
    training = map(list, zip(*select_split(pairs, "tuning")[:MAX_TRAINING_COUNT], strict=True))
    images, masks = map(list, zip(*select_split(pairs, "held-out"), strict=True))
    grid, default = {f"estimator__{name}": GRID[name] for name in GRID}, PerImage(Clusterer())
    search = GridSearchCV(default, grid, scoring=adjusted_rand_scorer, cv=SameImageSplit())
    unsupervised = GridSearchCV(Clusterer(), GRID, cv=SameImageSplit())
    scores = [
        adjusted_rand_scorer(unsupervised.fit([image]), [image], [mask])
        for image, mask in zip(images, masks, strict=True)
    ]
    models = default.fit(images[:1]), search.fit(*training)
    return [*(adjusted_rand_scorer(model, images, masks) for model in models), np.mean(scores)]


def main():
    data = parse_arguments(__doc__).data
    rows = {name: compare_searches(load_labelled_pairs(data, name)) for name in SUBJECTS}
    rows["Mean"] = np.mean(list(rows.values()), axis=0)
    header = ["Set", "Default", "With masks", "Without"]
    print_table(header, [[name, *(f"{v:.3f}" for v in row)] for name, row in rows.items()])


if __name__ == "__main__":
    main()
