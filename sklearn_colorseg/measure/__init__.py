"""Measure images with a fitted model: cover by image or zone, objects, and main colours."""

from ._colors import find_main_colors
from ._cover import compute_cover, evaluate_cover, summarize_errors
from ._meter import CoverMeter
from ._overlays import draw_contact_sheet

__all__ = [
    "CoverMeter",
    "compute_cover",
    "draw_contact_sheet",
    "evaluate_cover",
    "find_main_colors",
    "summarize_errors",
]
