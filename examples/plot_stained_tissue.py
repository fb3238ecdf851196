"""
Stained tissue
==============

A section of colon with a brown DAB stain and a blue haematoxylin counterstain, from
scikit-image. The default finds two classes, the glands and the rest. Four also separate the
nuclei from each.
"""

import matplotlib.pyplot as plt
from skimage.data import immunohistochemistry

from sklearn_colorseg import HierarchicalHistogramClusterer
from sklearn_colorseg.plotting import PaletteDisplay, SegmentationDisplay

image = immunohistochemistry()
clusterer = HierarchicalHistogramClusterer(n_clusters=4).fit(image)
SegmentationDisplay.from_estimator(clusterer, image, outlines=False)

# %%
# Each class's share of the section:

PaletteDisplay.from_estimator(clusterer)
plt.show()
