"""The display of a histogram's peak tree."""

from typing import Any

import numpy as np

from .._numeric.ranges import format_hex_colors
from .._prediction.binding import get_final_step
from ..histogram import PeakTree
from ._axes import DisplayMixin, format_count, get_or_create_axes

# Peaks down to this share of S are drawn, to show what a lower S would add.
_MIN_PLOTTED_SHARE_RATIO = 0.3
_MAX_LEGEND_ENTRIES = 14


class PeakTreeDisplay(DisplayMixin):
    """The hierarchy of peaks, with its peak kernels, their classes and the threshold S.

    Each line is a peak, which holds fewer pixels as it narrows, and forks where it splits.
    The peak kernels are the leaves of the subtree that holds at least S. Each has the
    colour of its final class, and so has a branch whose peak kernels all merged into one.

    Parameters
    ----------
    tree : PeakTree
        The hierarchy.
    kernels : ndarray of shape (n_kernels,)
        The peaks to mark.
    min_peak_share : float
        The threshold S.
    labels : ndarray of shape (n_kernels,), default=None
        The class of each peak kernel.
    palette : ndarray of shape (n_classes, c), default=None
        The colour of each class. It goes with `labels`.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(
        self,
        tree: PeakTree,
        kernels: np.ndarray,
        min_peak_share: float,
        labels: np.ndarray | None = None,
        palette: np.ndarray | None = None,
    ) -> None:
        if (labels is None) != (palette is None):
            raise ValueError("Pass both labels and palette, or neither.")
        self.tree = tree
        self.kernels = kernels
        self.min_peak_share = min_peak_share
        self.labels = labels
        self.palette = palette

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> PeakTreeDisplay:
        """Plot the tree of a fitted clusterer.

        Parameters
        ----------
        estimator : estimator
            A fitted :class:`~sklearn_colorseg.HierarchicalHistogramClusterer`, or a
            pipeline or search that ends in one.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        PeakTreeDisplay
            The plotted display.
        """
        step = get_final_step(estimator)
        if not hasattr(step, "tree_"):
            raise ValueError(
                f"{type(step).__name__} has no tree_. Pass a fitted HierarchicalHistogramClusterer."
            )
        return cls(
            step.tree_, step.kernels_, step.min_peak_share, step.kernel_labels_, step.palette_
        ).plot(ax)

    def plot(self, ax: Any = None) -> PeakTreeDisplay:
        """Draw the tree.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        PeakTreeDisplay
            This display.
        """
        ax = get_or_create_axes(ax, figsize=(8, 4))
        tree = self.tree
        shares = tree.populations / tree.populations[0]
        min_share = min(_MIN_PLOTTED_SHARE_RATIO * self.min_peak_share, shares[self.kernels].min())
        # Centre each peak horizontally over its plotted descendant leaves.
        leaves = tree.kernels(min_share)
        x = np.full(len(shares), (len(leaves) - 1) / 2)
        x[tree.peak_of_bin] = tree.kernel_ranges(leaves)[1].mean(axis=1) - 0.5

        def draw_branches(is_selected: np.ndarray, **style: Any) -> None:
            peaks = np.flatnonzero(is_selected)
            parents = tree.parents[peaks]
            line_breaks = np.full(len(peaks), np.nan)
            x_coordinates = np.column_stack([x[parents], x[peaks], x[peaks], line_breaks])
            y_coordinates = np.column_stack(
                [shares[parents], shares[parents], shares[peaks], line_breaks]
            )
            ax.plot(x_coordinates.ravel(), 100 * y_coordinates.ravel(), **style)

        is_significant = shares >= self.min_peak_share
        draw_branches((shares >= min_share) & ~is_significant, color="0.75", linewidth=1)
        draw_branches(is_significant, color="0.2", linewidth=1)
        kernels = self.kernels
        labels = np.zeros(len(kernels), int) if self.labels is None else np.asarray(self.labels)
        colors = np.array(["C3"] if self.palette is None else format_hex_colors(self.palette))
        marker_style = {"s": 60, "edgecolors": "0.2", "zorder": 3}
        ax.scatter(x[kernels], 100 * shares[kernels], c=colors[labels], **marker_style)
        ax.set_title(format_count(len(kernels), "kernel"))
        if self.labels is not None:
            ax.set_title(f"{ax.get_title()} in {format_count(len(np.unique(labels)), 'class')}")
            peak_classes = _compute_peak_classes(tree, kernels, labels)
            for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
                is_in_class = peak_classes == label
                color = colors[label]
                draw_branches(is_in_class, color="0.2", linewidth=4)  # Outline for light colours.
                draw_branches(is_in_class, color=color, linewidth=3)
                if len(colors) <= _MAX_LEGEND_ENTRIES:
                    text = f"Class {label}: {format_count(count, 'kernel')}"
                    ax.scatter([], [], c=color, label=text, **marker_style)
        ax.axhline(
            100 * self.min_peak_share,
            color="C0",
            linestyle="--",
            label=f"S = {100 * self.min_peak_share:g}%",
        )
        ax.set(yscale="log", ylabel="Pixels in the peak (%)", xticks=[])
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        return self._store_axes(ax)


def _compute_peak_classes(tree: PeakTree, kernels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the class shared by each peak's descendant peak kernels, or a negative value."""
    unvisited = -1
    mixed = -2
    classes = np.full(len(tree.parents), unvisited)
    for peak, label in zip(kernels, labels, strict=True):
        while classes[peak] not in (label, mixed):  # The root is its own parent.
            classes[peak] = label if classes[peak] == unvisited else mixed
            peak = tree.parents[peak]
    return classes
