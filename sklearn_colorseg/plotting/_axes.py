"""Axes creation and drawing helpers shared by the displays."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._extras import import_extra


class DisplayMixin:
    """The attributes that scikit-learn's displays have after ``plot``."""

    def _store_axes(self, ax: Any) -> Self:
        """Set `ax_` and `figure_` from one Axes or an array of them, and return the display."""
        self.ax_ = ax
        self.figure_ = np.ravel(ax)[0].figure
        return self


def get_or_create_axes(ax: Any, n_rows: int = 1, n_columns: int = 1, **figure_options: Any) -> Any:
    if ax is not None:
        return ax
    pyplot = import_extra("matplotlib.pyplot", "plot", "Plotting")
    return pyplot.subplots(n_rows, n_columns, layout="constrained", **figure_options)[1]


def get_axes_grid(ax: Any, n_rows: int, n_columns: int, **figure_options: Any) -> np.ndarray:
    """Return a grid of axes: new ones, those in `ax`, or insets of a single `ax`."""
    axes = get_or_create_axes(ax, n_rows, n_columns, **figure_options)
    if np.ndim(axes) == 0 and n_rows * n_columns > 1:
        axes.set_axis_off()
        size = 0.96 / n_columns, (0.8 if n_rows > 1 else 1) / n_rows
        axes = [
            axes.inset_axes((column / n_columns, 1 - (row + 1) / n_rows, *size))
            for row, column in np.ndindex(n_rows, n_columns)
        ]
    if np.size(axes) != n_rows * n_columns:
        raise ValueError(f"ax must be one Axes or {n_rows * n_columns}; got {np.size(axes)}.")
    return np.reshape(axes, (n_rows, n_columns))


def show_image(ax: Any, rgb_image: np.ndarray, labels: np.ndarray, title: str) -> None:
    """Draw 8-bit RGB, transparent where `labels` is negative."""
    ax.imshow(np.dstack([rgb_image, (labels >= 0) * np.uint8(255)]))
    ax.set(title=title, xticks=[], yticks=[], frame_on=False)


def add_legend(ax: Any, colors: Any, texts: Sequence[str]) -> None:
    """Add a legend of 8-bit `colors` below `ax`. `texts` are drawn literally, without mathtext."""
    from matplotlib.patches import Patch

    swatches = [Patch(facecolor=np.divide(color, 255), edgecolor="0.3") for color in colors]
    legend_options = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "frameon": False}
    n_columns = 2 if max(map(len, texts)) <= 20 else 1
    # legend() drops labels that start with "_" and parses "$" as mathtext, so set them later.
    legend = ax.legend(swatches, [""] * len(texts), ncols=n_columns, **legend_options)
    for entry, text in zip(legend.get_texts(), texts, strict=True):
        entry.set(text=text, parse_math=False, usetex=False)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
