"""Displays of the classes' colours."""

from typing import Any

import numpy as np

from .._numeric.ranges import format_hex_colors
from .._prediction.binding import create_template, segment
from ..histogram import CompactHistogram
from ..metrics import class_table
from ._axes import DisplayMixin, get_or_create_axes

_MAX_LABELED_BARS = 24
_BINS_PER_AXIS = 32


class PaletteDisplay(DisplayMixin):
    """A bar for each class, in its colour and as high as its share.

    Parameters
    ----------
    palette : ndarray of shape (n_classes, c)
        The colour of each class.
    shares : ndarray of shape (n_classes,)
        The share of the pixels in each.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The bars.
    ax_ : matplotlib Axes
        Their axes.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(self, palette: np.ndarray, shares: np.ndarray) -> None:
        self.palette = palette
        self.shares = shares

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any = None, *, ax: Any = None) -> PaletteDisplay:
        """Plot a model's palette.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search that has a palette.
        X : table, image, stack or collection, default=None
            The pixels to count. By default, those of the fit.
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        PaletteDisplay
            The plotted display.
        """
        return cls(
            create_template(estimator).palette, np.array(class_table(estimator, X)["share"])
        ).plot(ax)

    def plot(self, ax: Any = None) -> PaletteDisplay:
        """Draw the bars.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw.

        Returns
        -------
        PaletteDisplay
            This display.
        """
        ax = get_or_create_axes(ax, figsize=(8, 3))
        labels = np.arange(len(self.palette))
        show_labels = len(labels) <= _MAX_LABELED_BARS
        self.bars_ = ax.bar(
            labels,
            100 * np.asarray(self.shares),
            0.9,
            color=format_hex_colors(self.palette),
            edgecolor="0.3",
            linewidth=0.5 * show_labels,
        )
        if show_labels:
            ax.set_xticks(labels)
            ax.bar_label(self.bars_, fmt="%.1f", fontsize="small")
        ax.set(xlabel="Class", ylabel="Share of the pixels (%)")
        ax.margins(y=0.12)
        return self._store_axes(ax)


class HistogramDisplay(DisplayMixin):
    """The colour histogram, with each cell in the colour of its class.

    Colour is drawn as a cloud in which a dot's area grows with its count, and grey as
    stacked bars. Of many bands, the first three are shown.

    Parameters
    ----------
    colors : ndarray of shape (n_pixels, c)
        The pixels.
    labels : ndarray of shape (n_pixels,)
        The class of each, from 0.
    palette : ndarray of shape (n_classes, c)
        The colour of each class.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes.
    figure_ : matplotlib Figure
        Their figure.
    """

    def __init__(self, colors: np.ndarray, labels: np.ndarray, palette: np.ndarray) -> None:
        self.colors = colors
        self.labels = labels
        self.palette = palette

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, *, ax: Any = None) -> HistogramDisplay:
        """Label some pixels, and plot their histogram.

        Parameters
        ----------
        estimator : estimator
            A fitted estimator, pipeline or search that has a palette.
        X : table, image, stack or collection
            The pixels.
        ax : matplotlib Axes, default=None
            Where to draw. 2-D axes show the first two channels, and 3-D axes three.

        Returns
        -------
        HistogramDisplay
            The plotted display.
        """
        palette = create_template(estimator).palette
        results = segment(estimator, X)
        colors = np.concatenate([raster.colors.astype(raster.dtype) for raster, *_ in results])
        labels = np.concatenate([result.labels.ravel() for result in results])
        return cls(colors[labels >= 0], labels[labels >= 0], palette).plot(ax)

    def plot(self, ax: Any = None) -> HistogramDisplay:
        """Draw the histogram.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. 2-D axes show the first two channels, and 3-D axes three.

        Returns
        -------
        HistogramDisplay
            This display.
        """
        n_channels = self.colors.shape[1]
        ax = get_or_create_axes(ax, subplot_kw={"projection": "3d" if n_channels >= 3 else None})
        class_colors = np.array(format_hex_colors(self.palette))
        if n_channels == 1:
            greys = self.colors[:, 0].astype(float)
            values = [greys[self.labels == label] for label in range(len(class_colors))]
            style = {"color": class_colors, "edgecolor": "0.4", "linewidth": 0.3}
            ax.hist(values, 2 * _BINS_PER_AXIS, stacked=True, **style)
            ax.set(xlabel="Value", ylabel="Pixels")
        else:
            plotted_colors = self.colors[:, : 3 if ax.name == "3d" else 2].astype(np.float32)
            low = plotted_colors.min()
            width = (np.ptp(plotted_colors) or 1) / _BINS_PER_AXIS
            cells = CompactHistogram.from_table(
                np.column_stack([(plotted_colors - low) // width, self.labels]).astype(np.uint16)
            )
            order = np.argsort(cells.counts)  # Where classes share a cell, the larger is on top.
            bins = cells.colors[order]
            counts = cells.counts[order]
            options = {}
            if ax.name == "3d":
                options["depthshade"] = False
                ax.view_init(elev=50, azim=-70)  # At low elevation, hues occlude each other.
            ax.scatter(
                *((bins[:, :-1] + 0.5) * width + low).T,
                s=2 + 60 * np.sqrt(counts / counts.max()),
                c=class_colors[bins[:, -1]],
                linewidths=0,
                **options,
            )
            for channel in range(plotted_colors.shape[1]):
                name = (
                    ("Red", "Green", "Blue")[channel] if n_channels == 3 else f"Channel {channel}"
                )
                ax.set(**{f"{'xyz'[channel]}label": name})
        return self._store_axes(ax)
