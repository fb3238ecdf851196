"""
Seedlings from soil
===================

The clusterer is unsupervised. It keeps seedlings of a few pixels and drops
bright specks of the same size, which no filter by area could do.
"""

import matplotlib.pyplot as plt

from sklearn_colorseg import HierarchicalHistogramClusterer, MaskLabeler
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.metrics import matched_iou
from sklearn_colorseg.plotting import HistogramDisplay, PeakTreeDisplay, SegmentationDisplay

image, mask = make_seedlings()
clusterer = HierarchicalHistogramClusterer().fit(image)
SegmentationDisplay.from_estimator(clusterer, image)
print(f"Matched IoU: {matched_iou(mask, clusterer.labels_):.3f}")

# %%
# Each peak kernel of the histogram starts a class, and classes that are parts of one surface
# then merge. The colours show which.

PeakTreeDisplay.from_estimator(clusterer)

# %%
# Shading stretches each class along a line from black, and the classes follow it.

HistogramDisplay.from_estimator(clusterer, image)
plt.show()

# %%
# Reference colours give the classes names. Bare soil then has no leaf at all.

labeler = MaskLabeler(clusterer, colors={"leaf": "green", "soil": "#6b5440"}).fit(image)
print(labeler.cover([image, make_seedlings(n_plants=0)[0]]))
