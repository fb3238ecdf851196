"""
A grid search
=============

See what θ and d do to a noisy image, tune them against masks, and then choose the number
of colours of a quantizer with no masks at all.

A low θ leaves the noise. A high θ with a large d removes the small plants too. Each
title gives the adjusted Rand index.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import coffee
from sklearn.model_selection import GridSearchCV

from sklearn_colorseg import HierarchicalHistogramClusterer, SOFMQuantizer
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.metrics import adjusted_rand_scorer
from sklearn_colorseg.model_selection import SameImageSplit, fewest_colors
from sklearn_colorseg.plotting import ParameterGridDisplay

samples = [make_seedlings((200 + 20 * n, 300), noise=0.08, random_state=n) for n in range(6)]
images, masks = [image for image, _ in samples], [mask for _, mask in samples]

clusterer = HierarchicalHistogramClusterer()
grid = {"radius": [1, 4, 12], "spatial_weight": [0, 0.5, 0.75, 1]}
ParameterGridDisplay.from_estimator(clusterer, images[0], masks[0], param_grid=grid)
plt.show()

# %%
# A search scores each setting on images that it was not fitted to. The automatic θ has
# risen with the noise. With so high a θ, a smaller d than the default of 5 does best.

grid = {"radius": [1, 2, 4, 12], "spatial_weight": [0, 0.25, 0.5, 0.65, 0.75, 0.85, 1]}
search = GridSearchCV(clusterer, grid, scoring=adjusted_rand_scorer, cv=3)
print(search.fit(images, masks).best_params_)

scores = np.reshape(search.cv_results_["mean_test_score"], (len(grid["radius"]), -1))
_, ax = plt.subplots(layout="constrained")
for radius, row in zip(grid["radius"], scores, strict=True):
    ax.plot(grid["spatial_weight"], row, marker="o", label=f"d = {radius}")
ax.axvline(clusterer.fit(images).spatial_weight_, color="0.5", linestyle="--", label="Automatic θ")
ax.set(xlabel="θ (spatial_weight)", ylabel="Adjusted Rand index", title="Noisy seedlings")
ax.legend()
plt.show()

# %%
# More colours always lower the error, so take the fewest that reach 30 dB.

size_grid = {"n_clusters": [4, 8, 12, 16, 24, 32, 48, 64]}
search = GridSearchCV(
    SOFMQuantizer(random_state=0), size_grid, cv=SameImageSplit(), refit=fewest_colors(30)
)
best_n_clusters = search.fit([coffee()]).best_params_["n_clusters"]

_, ax = plt.subplots(layout="constrained")
ax.plot(size_grid["n_clusters"], search.cv_results_["mean_test_score"], marker="o")
ax.axhline(30, color="0.5", linestyle="--")
ax.set(xlabel="J (n_clusters)", ylabel="PSNR (dB)", title=f"{best_n_clusters} colours are enough")
plt.show()
