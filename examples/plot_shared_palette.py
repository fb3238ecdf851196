"""
One palette for many images
===========================

A list of images shares one model. Here black and white are fixed, and dithering makes up
for the colours that each image has to share.
"""

import matplotlib.pyplot as plt
from skimage import data

from sklearn_colorseg import SOFMQuantizer
from sklearn_colorseg.io import to_indexed_image
from sklearn_colorseg.plotting import PaletteDisplay

images = [data.astronaut()[:340], data.coffee(), data.chelsea()]
quantizer = SOFMQuantizer(16, fixed_colors=["black", "white"], random_state=0).fit(images)

_, axes = plt.subplots(3, 3, figsize=(10, 7.2), layout="constrained")
for row, dither in zip(axes, (None, "floyd-steinberg", "ordered"), strict=True):
    for ax, result in zip(row, quantizer.set_params(dither=dither).transform(images), strict=True):
        ax.imshow(result)
        ax.set_axis_off()
    row[1].set_title(f"dither={dither!r}")

# %%
# Each colour's share of all three images:

PaletteDisplay.from_estimator(quantizer)
plt.show()

# %%
# An indexed image is ready to save as PNG or GIF.

print(to_indexed_image(quantizer, images[0]))
