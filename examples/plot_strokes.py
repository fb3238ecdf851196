"""
Learn from a few strokes
========================

Train a classifier of plant, soil and tag on a few strokes in one image, then label another.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_colorseg import PixelClassifier
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.plotting import SegmentationDisplay

image, is_plant = make_seedlings((240, 320), n_tags=4)
truth = np.where(image[..., 2] > 1.5 * image[..., 1], 2, is_plant)

# Simulate strokes by labelling each class's pixels in one row.
strokes = np.full(truth.shape, -1)
for label, row in enumerate([140, 106, 38]):
    strokes[row, truth[row] == label] = label

_, ax = plt.subplots(figsize=(5, 4), layout="constrained")
ax.imshow(image)
for label, color in enumerate(["orange", "white", "magenta"]):
    ax.plot(*np.nonzero(strokes == label)[::-1], "s", color=color, markersize=2)
ax.set(title="The strokes", xticks=[], yticks=[])
plt.show()

# %%
# The legend gives each name's share of the new image.

classifier = PixelClassifier(names={0: "soil", 1: "plant", 2: "tag"}).fit(image, strokes)
test_image, test_mask = make_seedlings((240, 320), n_tags=4, random_state=1)
SegmentationDisplay.from_estimator(classifier, test_image)
plt.show()
print(f"Plants: {classifier.cover(test_image)['plant'][0]:.1%} found, {test_mask.mean():.1%} drawn")
