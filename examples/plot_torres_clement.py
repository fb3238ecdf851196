"""
Torres and Clément's experiments
================================

The paper's figures 2 to 6, redrawn with ``from_paper()``.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_colorseg import HierarchicalHistogramClusterer
from sklearn_colorseg.datasets import make_probe, make_seedlings
from sklearn_colorseg.plotting import PeakTreeDisplay

from_paper = HierarchicalHistogramClusterer.from_paper

# %%
# Figure 2: a histogram in one dimension, and its tree. The fourth peak is not significant.

levels = np.arange(120, dtype=np.uint8)
peaks = [(20, 7, 60), (45, 6, 45), (85, 8, 50), (108, 2, 12)]
counts = sum(
    height * np.exp(-0.5 * ((levels - float(center)) / width) ** 2)
    for center, width, height in peaks
)
clusterer = from_paper(min_peak_share=0.05).fit(levels[:, None], sample_weight=counts + 1)

_, (left, right) = plt.subplots(1, 2, figsize=(11, 3.5), layout="constrained")
in_kernel = clusterer.tree_.bins_within(clusterer.kernels_) >= 0
left.bar(levels, counts + 1, 1, color=np.where(in_kernel, "C3", "0.7"))
left.set(xlabel="Level", ylabel="Population", title="The peak kernels' bins")
PeakTreeDisplay.from_estimator(clusterer, ax=right)
plt.show()

# %%
# Figures 3 to 5: the probe at three levels of noise. The blue patch is too small to be a
# class. By colour alone it joins the green, and with a neighbourhood that covers it, the
# red. With a small one only the edge of a noisy patch does, because each of its colours
# then has neighbours of its own.

settings = {"θ = 0": (0, 12), "θ = 0.5, d = 12": (0.5, 12), "θ = 0.5, d = 2": (0.5, 2)}
_, axes = plt.subplots(3, 5, figsize=(11, 7), layout="constrained")
for row, noise in zip(axes, (0, 0.02, 0.05), strict=True):
    probe = make_probe(noise)
    panels = {f"Noise {noise}": probe}
    for title, (theta, radius) in settings.items():
        panels[title] = from_paper(spatial_weight=theta, radius=radius).fit_transform(probe)
    panels["The same, enlarged"] = panels["θ = 0.5, d = 2"][116:140, 52:76]
    for ax, (title, panel_image) in zip(row, panels.items(), strict=True):
        ax.imshow(panel_image, interpolation="nearest")
        ax.set_title(title)
        ax.set_axis_off()
plt.show()

# %%
# Figure 6: plants on soil. By colour alone, bright specks go with the plants. With θ = 0.5
# and d = 4 they go with the soil around them. Exact bins are too sparse for this image,
# so they are six levels wide here.

image = make_seedlings((240, 320), n_plants=25, n_specks=120)[0]
panels = {"Image": image}
for theta in (0, 0.5):
    clusterer = from_paper(spatial_weight=theta, bin_width=6, min_peak_share=0.02)
    panels[f"θ = {theta}"] = clusterer.fit_transform(image)
_, axes = plt.subplots(1, 3, figsize=(11, 3.1), layout="constrained")
for ax, (title, panel_image) in zip(axes, panels.items(), strict=True):
    ax.imshow(panel_image)
    ax.set_title(title)
    ax.set_axis_off()
plt.show()
