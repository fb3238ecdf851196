import sys

import numpy as np
import pytest
from matplotlib import pyplot as plt
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from sklearn_colorseg import (
    ConnectedRegions,
    HierarchicalHistogramClusterer,
    LocalFeatures,
    MaskLabeler,
    SOFMQuantizer,
)
from sklearn_colorseg.histogram import peak_tree
from sklearn_colorseg.metrics import adjusted_rand
from sklearn_colorseg.plotting import (
    HistogramDisplay,
    PaletteDisplay,
    ParameterGridDisplay,
    PeakTreeDisplay,
    SegmentationDisplay,
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_segmentation_display_shows_image_outlines_and_result(small_photo):
    pipeline = make_pipeline(LocalFeatures(), SOFMQuantizer(3)).fit(small_photo)
    left, right = SegmentationDisplay.from_estimator(pipeline, small_photo).ax_
    assert_array_equal(left.images[0].get_array()[..., :3], small_photo)
    assert_array_equal(right.images[0].get_array()[..., :3], pipeline.transform(small_photo))
    assert left.images[1].get_array()[:, 1:, 3][np.diff(pipeline[-1].labels_) != 0].all()


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("name", ["leaf", "_leaf", r"$\nothing{$"])
def test_legend_lists_literal_names_with_shares_and_region_counts(name):
    image = np.uint8([[(0, 128, 0), (90, 60, 30), (0, 128, 0), (0, 128, 0)]])
    labeler = MaskLabeler(SOFMQuantizer(2), colors={name: "green", "soil": "brown"})
    for model, suffixes in (
        (labeler, ["", ""]),
        (ConnectedRegions(labeler), [" in 2 regions", " in 1 region"]),
    ):
        display = SegmentationDisplay.from_estimator(model.fit(image), image)
        display.figure_.canvas.draw()
        assert get_legend_texts(display.ax_[1]) == [
            f"{name}: 75.0%{suffixes[0]}",
            f"soil: 25.0%{suffixes[1]}",
        ]
    assert display.ax_[1].get_title() == "3 regions"


def encode_error_panel(labels, y, **options):
    """Encode the error panel by legend initials, with "." for background, "?" for transparent."""
    labels = np.array([labels])
    image, palette = np.zeros((*labels.shape, 1), np.uint8), np.zeros((3, 1), np.uint8)
    ax = SegmentationDisplay(image, labels, palette, y=np.array([y]), **options).plot().ax_[2]
    colors = [np.rint(np.multiply(p.get_facecolor(), 255)) for p in ax.get_legend().get_patches()]
    letters = {
        tuple(color): text[0] for color, text in zip(colors, get_legend_texts(ax), strict=True)
    }
    pixels = ax.images[0].get_array()[0].tolist()
    return "".join(letters.get(tuple(pixel), "." if pixel[3] else "?") for pixel in pixels)


@pytest.mark.parametrize(
    ("y", "options", "expected"),
    [
        ([0, 0, 1, 1, 1, 1, 0, -1, 1], {}, "..MFFFA??"),
        (np.bool_([0, 0, 1, 1, 1, 1, 0, 0, 1]), {"names": ["b", "a", "c"]}, "..MFFFA.?"),
        ([9, 9, 0, 0, 0, 0, 9, 9, 0], {"background": 9}, "..MFFFA.?"),
        ([5, 5, 7, 7, 7, 5, 5, 5, 7], {}, "..MFFAA.?"),
        ([0, 0, 1, 1, 1, 1, 0, 0, 1], {"names": [1, 0, 2]}, "AAFMMM.A?"),
        ([0, 0, 1, 1, 1, 2, 2, 0, 1], {"names": [0, 1, 2]}, "..MFFCC.?"),
        ([0] * 9, {"names": [1, 0, 2]}, "AAA....A?"),
        ([1] * 9, {"names": [0, 1, 2]}, "MMMFFFFM?"),
        (np.outer([0, 0, 1, 1, 1, 1, 0, 0, 1], [0, 255, 0]), {}, "..MFFFA.?"),
    ],
)
def test_error_panel_marks_false_negatives_and_false_positives(y, options, expected):
    assert encode_error_panel([0, 0, 0, 1, 1, 1, 1, 0, -1], y, **options) == expected


def test_background_only_mask_marks_foreground_as_false_positive():
    assert encode_error_panel([1, 1, 0], [False] * 3, names=["plant", "soil", "stone"]) == "..A"


def test_invalid_mask_or_background_is_rejected():
    with pytest.raises(ValueError, match="The mask has shape"):
        encode_error_panel([0, 1], [0, 1, 1])
    with pytest.raises(ValueError, match=r"background must be one of \[0, 1\]"):
        encode_error_panel([0, 1], [0, 1], background="white")


def test_palette_colors_are_preserved_across_data_ranges(small_photo):
    quantizer = SOFMQuantizer(3).fit(small_photo)
    right = SegmentationDisplay.from_estimator(quantizer, small_photo / 255).ax_[1]
    assert_array_equal(right.images[0].get_array()[..., :3], quantizer.transform(small_photo))


@pytest.mark.parametrize("has_mask", [False, True])
@pytest.mark.parametrize("pass_axes", [False, True])
def test_grid_cells_show_their_own_fit_and_score(field, has_mask, pass_axes):
    image, mask = field[0][0], field[1][0] if has_mask else None
    grid = {"n_clusters": [2, 3], "spatial_weight": [0, 0.5, 0.9]}
    ax = plt.gca() if pass_axes else None
    display = ParameterGridDisplay.from_estimator(
        HierarchicalHistogramClusterer(), image, mask, param_grid=grid, ax=ax
    )
    for (row, column), cell in np.ndenumerate(display.ax_):
        model = HierarchicalHistogramClusterer(2 + row, spatial_weight=[0, 0.5, 0.9][column])
        assert_array_equal(cell.images[0].get_array()[..., :3], model.fit_transform(image))
        score = adjusted_rand(mask, model.labels_) if has_mask else model.score(image)
        assert cell.get_title().startswith(f"{score:.3f}")
    assert display.ax_[1, 0].get_ylabel() == "n_clusters = 3"
    assert display.ax_[1, 2].get_xlabel() == "spatial_weight = 0.9"
    assert display.ax_.flat[display.scores.argmax()].title.get_weight() == "bold"


@pytest.mark.parametrize("grid", [{"radius": [1]}, {"radius": [1], "metric": "euclidean"}, []])
def test_param_grid_requires_two_lists(small_photo, grid):
    with pytest.raises(ValueError, match="each of two parameters"):
        ParameterGridDisplay.from_estimator(SOFMQuantizer(), small_photo, param_grid=grid)


def test_palette_bars_match_colors_and_shares(small_photo):
    quantizer = SOFMQuantizer(5).fit(small_photo)
    bars = PaletteDisplay.from_estimator(quantizer).bars_
    assert_allclose([bar.get_height() for bar in bars], quantizer.counts_ / 80)
    assert_allclose([bar.get_facecolor()[:3] for bar in bars], quantizer.palette_ / 255)


def test_tree_marks_peak_kernels_above_threshold(photo):
    clusterer = HierarchicalHistogramClusterer(min_peak_share=0.005).fit(photo)
    ax = PeakTreeDisplay.from_estimator(clusterer).ax_
    heights = ax.collections[0].get_offsets()[:, 1]
    assert len(heights) == len(clusterer.kernels_)
    assert heights.min() >= ax.lines[-1].get_ydata()[0] == 0.5


def test_tree_branches_use_color_of_merged_class():
    tree = peak_tree(np.arange(5)[:, None], [20, 10, 30, 1, 39])
    kernels = tree.peak_of_bin[[0, 2, 4]]
    palette = np.uint8([[255, 0, 0], [0, 0, 255]])
    ax = PeakTreeDisplay(tree, kernels, 0.1, np.array([0, 0, 1]), palette).plot().ax_
    assert ax.get_title() == "3 kernels in 2 classes"
    assert get_legend_texts(ax)[:2] == ["Class 0: 2 kernels", "Class 1: 1 kernel"]
    assert_allclose(ax.collections[0].get_facecolor()[:, :3], palette[[0, 0, 1]] / 255)
    branch_heights = {line.get_color(): sorted(line.get_ydata()[2::4]) for line in ax.lines}
    assert_allclose(branch_heights["#ff0000"], [20, 30, 60])
    assert_allclose(branch_heights["#0000ff"], [39])


def test_histogram_uses_class_colors(small_photo):
    quantizer = SOFMQuantizer(4).fit(small_photo)
    display = HistogramDisplay.from_estimator(quantizer, small_photo, ax=plt.gca())
    points = display.ax_.collections[0]
    assert_allclose(
        np.unique(points.get_facecolor()[:, :3], axis=0) * 255,
        np.unique(quantizer.palette_, axis=0),
    )


@pytest.mark.parametrize("channels", [[0], [0, 1], [0, 1, 2], [0, 1, 2, 0, 1]], ids=str)
@pytest.mark.parametrize("pass_axes", [False, True])
def test_displays_support_any_channel_count_and_masked_pixels(small_photo, channels, pass_axes):
    image = small_photo[..., channels] / 255
    image[:9] = np.nan
    clusterer = HierarchicalHistogramClusterer().fit(image)
    for display, data in (
        (SegmentationDisplay, [image]),
        (PaletteDisplay, []),
        (PeakTreeDisplay, []),
        (HistogramDisplay, [image]),
    ):
        ax = plt.subplots()[1] if pass_axes else None
        figure = display.from_estimator(clusterer, *data, ax=ax).figure_
        figure.canvas.draw()
        assert figure is plt.gcf()


def test_missing_matplotlib_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        PaletteDisplay(np.uint8([[0]]), np.ones(1)).plot()
