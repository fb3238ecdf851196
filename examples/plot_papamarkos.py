"""
Papamarkos' experiments
=======================

The paper's figures 2 to 7, redrawn with substitute images and its own training rule.
:doc:`/quantizer` says which of its claims hold.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data
from skimage.transform import resize
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import HilbertSampler, LocalFeatures, SOFMQuantizer
from sklearn_colorseg.hilbert import hilbert_curve


def reduce_colors(image, n_colors, *steps, **options):
    quantizer = SOFMQuantizer.from_paper(n_clusters=n_colors, random_state=0, **options)
    return make_pipeline(*steps, quantizer).fit_transform(image)


def show_panels(panels, n_columns, height):
    _, axes = plt.subplots(
        len(panels) // n_columns, n_columns, figsize=(11, height), layout="constrained"
    )
    for ax, (title, panel_image) in zip(axes.flat, panels.items(), strict=True):
        ax.imshow(panel_image)
        ax.set_title(title)
        ax.set_axis_off()
    plt.show()


# %%
# Figures 2 and 3: the Hilbert curve, and a sample along it.

portrait = resize(data.astronaut()[:320, 60:380], (200, 200))
_, axes = plt.subplots(1, 4, figsize=(11, 3), layout="constrained")
for order, ax in enumerate(axes[:3], start=1):
    ax.plot(*hilbert_curve(order).T[::-1])
    ax.set(title=f"k = {order}", aspect="equal")
rows, columns = np.divmod(HilbertSampler(5).fit_transform(portrait).train_rows, 200)
axes[3].imshow(portrait)
axes[3].plot(columns, rows, color="blue", linewidth=0.7)
axes[3].set_title("k = 5")
for ax in axes:
    ax.set_axis_off()
plt.show()

# %%
# Experiment 1 (figure 4): six colours from 4,096 pixels, with Laplacian features.

steps = LocalFeatures("laplacian"), HilbertSampler(6)
panels = {
    "Image": portrait,
    "With features": reduce_colors(portrait, 6, *steps),
    "Without features": reduce_colors(portrait, 6, HilbertSampler(6)),
    "After colour conversion": reduce_colors(portrait, 6, *steps, convert_colors=True),
}
show_panels(panels, 4, 3)

# %%
# Experiment 2 (figures 5 and 6): eight colours with each feature, after colour conversion.

cup = resize(data.coffee(), (168, 252))
panels = {"Image": cup, "No features": reduce_colors(cup, 8)}
for name in ("laplacian", "mean", "median", "hue_saturation"):
    panels[name] = reduce_colors(cup, 8, LocalFeatures(name), convert_colors=True)
panels["laplacian, weight 2"] = reduce_colors(cup, 8, LocalFeatures(weight=2), convert_colors=True)
panels["Error diffusion"] = reduce_colors(cup, 8, dither="floyd-steinberg")
show_panels(panels, 4, 4.4)

# %%
# Experiment 3 (figure 7): an artificial image of 64 colours, in large areas with noise.

rng = np.random.default_rng(0)
y, x = np.mgrid[-1:1:256j, -1:1:256j]
areas = np.where(np.hypot(x, y) < 0.4, 5, (np.arctan2(y, x) + np.pi) * 5 / 6.3).astype(int)
colors = np.array(
    [[235, 215, 140], [90, 20, 20], [230, 180, 20], [160, 165, 160], [160, 115, 40], [60, 110, 170]]
)
noisy = (colors[areas] + rng.normal(0, 24, (256, 256, 3))).clip(0, 255).astype(np.uint8)
artificial = SOFMQuantizer(64, random_state=0).fit_transform(noisy)
panels = {"Image": artificial}
for name in ("mean", "laplacian"):
    panels[name] = reduce_colors(artificial, 6, LocalFeatures(name), HilbertSampler(6))
show_panels(panels, 3, 3.9)
