"""
The stages of a segmentation
============================

The peaks of the histogram are the peak kernels. Merging them gives a hierarchy, which is cut
where a merge would join two different surfaces. A neighbourhood vote then labels ambiguous pixels.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage.data import astronaut

from sklearn_colorseg import HierarchicalHistogramClusterer as Clusterer

image = astronaut()[:330, :440]
clusterer = Clusterer().fit(image)

figure, axes = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
image_ax, histogram_ax, *stage_axes = axes.ravel()
image_ax.imshow(image)
image_ax.set(title="The image", xticks=[], yticks=[])

histogram = clusterer.histogram_
order = np.argsort(histogram.counts)
lightness, _, yellowness = histogram.colors.T
histogram_ax.scatter(lightness[order], yellowness[order], c=histogram.counts[order] ** 0.5, s=8)
kernel_of_bin = clusterer.tree_.bins_within(clusterer.kernels_)
for kernel in range(len(clusterer.kernels_)):
    inside = kernel_of_bin == kernel
    histogram_ax.plot(lightness[inside].mean(), yellowness[inside].mean(), "r+")
histogram_ax.set(
    title="Its histogram, and the peak kernels", xlabel="Bins of lightness", ylabel="Bins of b*"
)

settings = {
    "A class for each kernel": {"merge_threshold": None, "spatial_weight": 0},
    "Higher in the hierarchy": {"n_clusters": 12, "spatial_weight": 0},
    "The cut": {"spatial_weight": 0},
    "With the neighbours' vote": {},
}
for ax, (title, parameters) in zip(stage_axes, settings.items(), strict=True):
    stage = Clusterer(**parameters)
    ax.imshow(stage.fit_transform(image))
    ax.set(title=f"{title}: {stage.n_clusters_} classes", xticks=[], yticks=[])
plt.show()
