"""Visualise results. This needs matplotlib, which the extra ``plot`` installs.

Each display follows scikit-learn's convention: make it with ``from_estimator``, which
takes an estimator, pipeline or search, and an optional ``ax`` to draw in.
"""

from ._classes import HistogramDisplay, PaletteDisplay
from ._dendrogram import DendrogramDisplay
from ._grid import ParameterGridDisplay
from ._segmentation import SegmentationDisplay
from ._tree import PeakTreeDisplay

__all__ = [
    "DendrogramDisplay",
    "HistogramDisplay",
    "PaletteDisplay",
    "ParameterGridDisplay",
    "PeakTreeDisplay",
    "SegmentationDisplay",
]
