"""The display of a clusterer's merges."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import dendrogram

from .._numeric.ranges import format_hex_colors
from .._prediction.binding import get_final_step
from ._axes import DisplayMixin, format_count, get_or_create_axes

_MAX_PLOTTED_LEAVES = 24
_ABOVE_CUT_COLOR = "0.6"


class DendrogramDisplay(DisplayMixin):
    """The last merges of a hierarchy, in the colours of its classes, with the cut.

    Parameters
    ----------
    children : ndarray of shape (n_leaves - 1, 2)
        The two nodes that each merge joins.
    distances : ndarray of shape (n_leaves - 1,)
        The height of each merge.
    labels : ndarray of shape (n_leaves,)
        The class of each leaf.
    palette : ndarray of shape (n_classes, c)
        The colour of each class.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(
        self, children: np.ndarray, distances: np.ndarray, labels: np.ndarray, palette: np.ndarray
    ) -> None:
        self.children = children
        self.distances = distances
        self.labels = labels
        self.palette = palette

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> DendrogramDisplay:
        """Plot the merges of a fitted clusterer.

        Parameters
        ----------
        estimator : estimator
            A fitted :class:`~sklearn_colorseg.HierarchicalHistogramClusterer`, or a
            pipeline or search that ends in one.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        DendrogramDisplay
            The plotted display.
        """
        step = get_final_step(estimator)
        if not hasattr(step, "leaf_labels_") or not len(step.children_):
            raise ValueError(
                f"This {type(step).__name__} has no merges. Pass a fitted "
                "HierarchicalHistogramClusterer that has a merge_threshold."
            )
        return cls(step.children_, step.distances_, step.leaf_labels_, step.palette_).plot(ax)

    def plot(self, ax: Any = None) -> DendrogramDisplay:
        """Draw the dendrogram.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        DendrogramDisplay
            This display.
        """
        ax = get_or_create_axes(ax, figsize=(8, 4))
        palette = format_hex_colors(self.palette)
        colors = [palette[label] for label in self.labels]
        sizes = [1] * len(self.labels)
        for left, right in self.children:
            colors.append(colors[left] if colors[left] == colors[right] else _ABOVE_CUT_COLOR)
            sizes.append(sizes[left] + sizes[right])
        linkage = np.column_stack([self.children, self.distances, sizes[len(self.labels) :]])
        nodes = dendrogram(
            linkage,
            _MAX_PLOTTED_LEAVES,
            "lastp",
            no_labels=True,
            link_color_func=colors.__getitem__,
            ax=ax,
        )["leaves"]
        for lines in ax.collections:
            lines.set_linewidth(3)
        positions = 5 + 10 * np.arange(len(nodes))
        leaf_colors = [colors[node] for node in nodes]
        ax.scatter(
            positions, 0 * positions, 90, leaf_colors, edgecolors="0.2", zorder=3, clip_on=False
        )
        class_count = len(set(self.labels))
        top = 1.1 * self.distances[-1]
        cut = np.mean([0, *self.distances, top][-class_count - 1 :][:2])
        ax.axhline(cut, color="C0", linestyle="--")
        ax.set(ylabel="Linkage cost", ylim=(0, top or 1), facecolor="0.93")
        ax.set_title(f"Cut into {format_count(class_count, 'class')}")
        return self._store_axes(ax)
