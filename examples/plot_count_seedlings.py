"""
Count and measure seedlings
===========================

Two approximate colours name the classes, and each connected component of "plant" is an object.
"""

import matplotlib.pyplot as plt
from skimage.measure import label

from sklearn_colorseg import ConnectedRegions, HierarchicalHistogramClusterer, MaskLabeler
from sklearn_colorseg.datasets import make_seedlings
from sklearn_colorseg.plotting import SegmentationDisplay

image, mask = make_seedlings()
colors = {"plant": "green", "soil": "#6b5440"}
regions = ConnectedRegions(MaskLabeler(HierarchicalHistogramClusterer(), colors=colors), min_size=2)
SegmentationDisplay.from_estimator(regions.fit(image), image, mask)

# %%
# The table has a row for each region. Plants that touch are one.

table = regions.region_table(image, properties=["axis_major_length"])
plant_rows = [row for row, name in enumerate(table["class"]) if name == "plant"]
print(f"Found {len(plant_rows)} plants, and the mask has {label(mask).max()}.")

_, (image_ax, size_ax) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
image_ax.imshow(image)
image_ax.set(title="Area in pixels", xticks=[], yticks=[])
for row in plant_rows:
    centroid = table["centroid_column"][row], table["centroid_row"][row]
    area, length = table["area"][row], table["axis_major_length"][row]
    image_ax.annotate(area, centroid, (3, 3), textcoords="offset points", color="white", size=8)
    size_ax.plot(length, area, "o", color=[value / 255 for value in table["color"][row]])
size_ax.set(title="Each plant in its mean colour", xlabel="Length", ylabel="Area", yscale="log")
plt.show()
