"""
From a mosaic to the cover of each plot
=======================================

A drone mosaic of a field trial becomes a georeferenced class map, and then a cover
value for each plot. The nodata border counts as neither plant nor soil.
This needs the extra ``geo``.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import rasterio
from rasterio.mask import mask as mask_raster
from rasterio.plot import plotting_extent

from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.io import read_image

# Draw six plots of 3 by 3 metres, with pixels of 1 cm, and a nodata corner.
plots = [make_seedlings((300, 300), n_plants=15 * n, random_state=n) for n in range(1, 7)]
image = np.vstack([np.hstack([plot for plot, _ in row]) for row in (plots[:3], plots[3:])])
rows, columns = np.indices(image.shape[:2])
is_nodata = rows + columns < 260
image = np.where(is_nodata[..., None], 0, image)

directory = tempfile.TemporaryDirectory()
mosaic_path, classes_path = Path(directory.name, "mosaic.tif"), Path(directory.name, "classes.tif")
west, north = 500_000, 5_000_006
georeference = {"crs": "EPSG:32631", "transform": rasterio.Affine(0.01, 0, west, 0, -0.01, north)}
with rasterio.open(
    mosaic_path, "w", "GTiff", 900, 600, 3, dtype="uint8", nodata=0, **georeference
) as file:
    file.write(np.moveaxis(image, 2, 0))

# %%
# In a shell, this is ``colorseg segment mosaic.tif -o classes.tif --classes 2``.

command = [sys.executable, "-m", "sklearn_colorseg", "segment", mosaic_path, "-o", classes_path]
print(subprocess.check_output([*command, "--classes", "2"], text=True))

# %%
# The greener class is the plants. Each plot is a polygon in map coordinates, as it would
# come from a GIS.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), sharey=True, layout="constrained")
with rasterio.open(classes_path) as file:
    colors = file.colormap(1)
    plant = max((0, 1), key=lambda label: colors[label][1] - colors[label][0])
    extent = np.subtract(plotting_extent(file), [west, west, north - 6, north - 6])
    for index, (_, truth) in enumerate(plots):
        plot_row, plot_column = divmod(index, 3)
        x, y = west + 3 * plot_column, north - 3 * plot_row
        corners = [(x, y), (x + 3, y), (x + 3, y - 3), (x, y - 3), (x, y)]
        labels, _ = mask_raster(file, [{"type": "Polygon", "coordinates": [corners]}], filled=False)
        cover = np.mean(labels.compressed() == plant)
        is_valid = ~is_nodata[300 * plot_row :, 300 * plot_column :][:300, :300]
        print(f"Plot {index + 1}: cover {cover:.1%}, drawn {truth[is_valid].mean():.1%}")
        right.add_patch(
            plt.Rectangle((3 * plot_column, 3 - 3 * plot_row), 3, 3, fill=False, color="white")
        )
        right.text(
            3 * plot_column + 1.5,
            3.3 - 3 * plot_row,
            f"{cover:.1%}",
            ha="center",
            backgroundcolor="w",
        )

for axes, path in ((left, mosaic_path), (right, classes_path)):
    axes.imshow(read_image(path).filled(255), extent=extent)
    axes.set(title=path.name, xlabel="metres")
directory.cleanup()
plt.show()
