"""
Comparison with KMeans
======================

For a palette, the quantizer has about KMeans' error in a fraction of its time. For
classes, KMeans splits the soil into light and dark, because that is where the variance is.
"""

from time import perf_counter

import matplotlib.pyplot as plt
from skimage.color import rgb2lab
from skimage.data import coffee
from sklearn.cluster import KMeans

from sklearn_colorseg import HierarchicalHistogramClusterer, SOFMQuantizer
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.metrics import adjusted_rand, psnr


def time_call(function, image):
    function(image[::8, ::8])  # The first call loads compiled code.
    start = perf_counter()
    return function(image), 1000 * (perf_counter() - start)


def compare_methods(image, methods, format_score):
    _, axes = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
    axes[0].imshow(image)
    axes[0].set_title("Image")
    for ax, (name, method) in zip(axes[1:], methods.items(), strict=True):
        result, milliseconds = time_call(method, image)
        ax.imshow(result, cmap="gray")
        ax.set_title(f"{name}\n{format_score(result)}, {milliseconds:.0f} ms")
    for ax in axes:
        ax.set_axis_off()
    plt.show()


def quantize_with_kmeans(image):
    kmeans = KMeans(16, random_state=0).fit(image.reshape(-1, 3))
    return kmeans.cluster_centers_.round().astype("uint8")[kmeans.labels_].reshape(image.shape)


methods = {
    "KMeans": quantize_with_kmeans,
    "SOFMQuantizer": SOFMQuantizer(16, random_state=0).fit_transform,
}
compare_methods(coffee(), methods, lambda quantized: f"{psnr(coffee(), quantized):.1f} dB")

# %%
# Two classes, on a field with few plants:


def segment_with_kmeans(image):
    labels = KMeans(2, random_state=0).fit_predict(rgb2lab(image).reshape(-1, 3))
    return labels.reshape(image.shape[:2])


field, mask = make_seedlings(n_plants=10)
methods = {
    "KMeans in CIELAB": segment_with_kmeans,
    "HierarchicalHistogramClusterer": HierarchicalHistogramClusterer().fit_predict,
}
compare_methods(field, methods, lambda labels: f"ARI {adjusted_rand(mask, labels):.2f}")
