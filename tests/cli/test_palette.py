import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sklearn_colorseg import io
from sklearn_colorseg._cli.main import main


def run_palette(arguments):
    return main(f"palette {arguments}".split())


@pytest.fixture(autouse=True)
def _product_image(in_directory, rng):
    """Write product.png: red and cream in the ratio 3:1, on a near-white background."""
    image = rng.integers(238, 256, (40, 40, 1), np.uint8).repeat(3, axis=2)
    image[:10, :30], image[:10, 30:] = (200, 0, 0), (255, 240, 190)
    Image.fromarray(image).save("product.png")


def test_colors_are_printed_by_descending_share_and_no_file_is_written(capsys):
    assert run_palette("in.png --colors 6") == 0
    shares = [float(line.split()[1][:-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(shares) == 6
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=0.05)
    assert sorted(os.listdir()) == ["in.png", "product.png"]


def test_ignore_excludes_background_and_similar_colors(capsys):
    assert run_palette("product.png --ignore white --json -o p.gpl") == 0
    assert json.loads(capsys.readouterr().out) == [
        {"hex": "#c80000", "rgb": [200, 0, 0], "share": 0.75},
        {"hex": "#fff0be", "rgb": [255, 240, 190], "share": 0.25},
    ]
    assert io.load_palette("p.gpl").tolist() == [[200, 0, 0], [255, 240, 190]]


def test_translucent_shadow_is_not_the_dominant_color(capsys):
    logo = np.full((20, 20, 4), (0, 0, 0, 10), np.uint8)
    logo[:8, :8] = 0, 90, 200, 255
    Image.fromarray(logo).save("logo.png")
    assert run_palette("logo.png") == 0
    assert capsys.readouterr().out.startswith("#005ac8")


def test_printed_shared_palette_can_be_loaded(capsys):
    Image.new("L", (40, 30), 9).save("grey.png")
    assert run_palette("product.png grey.png --ignore white") == 0
    Path("printed.txt").write_text(capsys.readouterr().out)
    assert io.load_palette("printed.txt").tolist() == [[9, 9, 9], [200, 0, 0], [255, 240, 190]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.png -o p.jpg", "must end in .gpl"),
        ("in.png -o in.png --force", "is an input"),
        ("in.png --ignore wite", "--ignore must be"),
        ("in.png --ignore white --ignore-within 300", "no colours"),
        ("absent.png", "absent.png"),
    ],
)
def test_usage_errors_print_a_message(capsys, arguments, message):
    assert run_palette(arguments) == 1
    assert message in capsys.readouterr().err
