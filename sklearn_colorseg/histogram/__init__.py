"""The three structures of Torres and Clément's paper.

They are the compact histogram, the spatial neighbourhood probability matrix, and the
tree of the histogram's peaks.
"""

from ._compact import CompactHistogram, compact_histogram
from ._neighborhood import neighborhood_probabilities, ring_weights, spatial_distance
from ._tree import PeakTree, peak_tree

__all__ = [
    "CompactHistogram",
    "PeakTree",
    "compact_histogram",
    "neighborhood_probabilities",
    "peak_tree",
    "ring_weights",
    "spatial_distance",
]
