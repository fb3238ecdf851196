"""Compare the files of ``colorseg quantize`` with pngquant's, in size, error and time.

The images are every sixth of CQ100 from the third on, on which no constant was tuned, and
synthetic charts, icons, logos and cut-outs. With dithering, the error is measured after a blur
of one pixel. Both times are from file to file, and exclude Python's startup.
"""

import contextlib
import io
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import compute_squared_error, geometric_mean, parse_arguments, print_table, time_call
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.ndimage import gaussian_filter

from sklearn_colorseg._cli.main import main as colorseg
from sklearn_colorseg.io import read_frames


def draw_charts(rng):
    figures = [Figure((6, 4)) for _ in range(3)]
    line_ax, bar_ax, scatter_ax = (figure.subplots() for figure in figures)
    line_ax.plot(rng.normal(size=(80, 8)).cumsum(axis=0), label=list("abcdefgh"))
    line_ax.legend()
    bar_ax.hist(rng.normal(size=(400, 5)), stacked=True)
    figures[2].colorbar(scatter_ax.scatter(*rng.normal(size=(2, 300)), c=rng.random(300)))
    for figure in figures:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png")
        yield Image.open(buffer)


def add_shadow(image, blur):
    shadow = Image.new("RGBA", image.size)
    alpha = image.getchannel("A").filter(ImageFilter.GaussianBlur(blur))
    shadow.paste((0, 0, 20, 150), (blur, blur), alpha)
    return Image.alpha_composite(shadow, image)


def draw_icon(rng, side):
    """Draw antialiased discs, each filled with a two-colour gradient."""
    image, ramp = Image.new("RGBA", (512, 512)), np.linspace(0, 1, 512)[:, None, None]
    for radius in (210, 130, 60):
        top, bottom = rng.integers(0, 256, (2, 3))
        fill = Image.fromarray(np.uint8(top + ramp * (bottom - top)).repeat(512, axis=1))
        disc, (x, y) = Image.new("L", image.size), 256 + rng.integers(-30, 30, 2)
        ImageDraw.Draw(disc).ellipse((x - radius, y - radius, x + radius, y + radius), 255)
        image.paste(fill, mask=disc)
    return add_shadow(image, 8).resize((side, side), Image.Resampling.BOX)


def draw_logo(rng):
    image = Image.new("RGBA", (480, 200))
    for index, letter in enumerate("Logo"):
        color, font = tuple(rng.integers(0, 256, 3).tolist()), ImageFont.load_default(150)
        ImageDraw.Draw(image).text((50 + 95 * index, 0), letter, color, font, stroke_width=4)
    return add_shadow(image, 7)


def draw_gradient(rng, corner_shape):
    corners = Image.fromarray(rng.integers(0, 256, (*corner_shape, 3), np.uint8))
    return corners.resize((600, 400), Image.Resampling.BILINEAR)


def draw_screenshot(photo, title, line_count=24):
    image = Image.new("RGB", (900, 600), "#f4f5f7")
    image.paste(photo.resize((240, 160)), (620, 80))
    draw = ImageDraw.Draw(image)
    draw.rectangle((0, 0, 900, 48), "#26435f")
    draw.text((20, 12), title, "white", ImageFont.load_default(22))
    for line in range(line_count):
        text = f"{line * 7919 % 1000}: the value of item {line**3} is {1 / (line + 1):.6f}"
        draw.text((20, 64 + 21 * line), text, "#1a5fb4" if line % 3 else "#222", font_size=15)
    return image


def add_elliptical_alpha(photo, feather):
    image, mask = photo.convert("RGBA"), Image.new("L", photo.size)
    ImageDraw.Draw(mask).ellipse((60, 60, photo.width - 60, photo.height - 60), 255)
    image.putalpha(mask.filter(ImageFilter.GaussianBlur(feather)))
    return image


def make_image_sets(data):
    rng = np.random.default_rng(0)
    photos = [Image.open(path) for path in sorted((data / "cq100").glob("*.png"))[2::6]]
    return {
        "Photographs": ((16, 256), photos),
        "Charts": ((16, 256), list(draw_charts(rng))),
        "Icons": ((32, 256), [draw_icon(rng, side) for side in (64, 128, 256)]),
        "Logos with shadows": ((32, 256), [draw_logo(rng) for _ in range(2)]),
        "Screenshots": ((32, 256), [draw_screenshot(photo, "Settings") for photo in photos[:2]]),
        "Gradients": ((32, 256), [draw_gradient(rng, size) for size in ((1, 2), (2, 2))]),
        "Cut-outs": (
            (32, 256),
            [add_elliptical_alpha(*pair) for pair in zip(photos, (2, 15), strict=False)],
        ),
    }


def run_colorseg(source, target, n_colors, dithers):
    options = ["--colors", str(n_colors), *["--dither", "floyd-steinberg"] * dithers]
    with contextlib.redirect_stdout(io.StringIO()):
        if colorseg(["quantize", str(source), "-o", str(target), "--force", *options]):
            raise SystemExit(1)


def run_pngquant(source, target, n_colors, dithers):
    options = ["--force", "--strip", *["--nofs"] * (not dithers), "-o", target, str(n_colors)]
    subprocess.run(["pngquant", *options, source], check=True)


def composite_on_black_and_white(path):
    rgba = np.asarray(Image.open(path).convert("RGBA"), np.float32)
    over_black = rgba[..., :3] * rgba[..., 3:] / 255
    return np.array([over_black, over_black + 255 - rgba[..., 3:]])


def measure_output(method, source, n_colors, dithers):
    """Return bytes, squared error over black and over white, and seconds."""
    target = source.with_name("result.png")
    seconds = time_call(method, source, target, n_colors, dithers, repeats=1)[0]
    difference = composite_on_black_and_white(target) - composite_on_black_and_white(source)
    if dithers:  # The blur models the viewing distance that dithering assumes.
        difference = gaussian_filter(difference, (0, 1, 1, 0))
    return target.stat().st_size, *np.square(difference).mean(axis=(1, 2, 3)) + 1e-6, seconds


def compare_files(directory, name, color_counts, images):
    sources = [directory / f"{position}.png" for position in range(len(images))]
    for image, source in zip(images, sources, strict=True):
        image.save(source, icc_profile=None)
    # The first call loads the compiled code.
    measure_output(run_colorseg, sources[0], color_counts[1], dithers=True)
    for n_colors in color_counts:
        for dithers in (False, True):
            own, peer = (
                np.array([measure_output(method, source, n_colors, dithers) for source in sources])
                for method in (run_colorseg, run_pngquant)
            )
            size, error_on_black, error_on_white, time = geometric_mean(own / peer)
            worst = (own / peer).max(axis=0)
            yield [
                name,
                n_colors,
                "yes" if dithers else "no",
                f"{size:.2f} ({worst[0]:.2f})",
                f"{error_on_black:.2f} ({worst[1]:.2f})",
                f"{error_on_white:.2f} ({worst[2]:.2f})",
                f"{time:.2f}",
            ]


def compare_animations(directory, photo):
    """Both programs get the same GIF of 256 colours, and reduce it to 64."""
    animations = {
        "Screen recording": [draw_screenshot(photo, "Typing", count) for count in range(24)],
        "Pan": [photo.crop((4 * step, 0, 4 * step + 320, 240)) for step in range(24)],
    }
    source, target = directory / "source.gif", directory / "result.gif"
    for name, frames in animations.items():
        palette = frames[-1].quantize(256)
        frames = [frame.quantize(palette=palette, dither=0) for frame in frames]
        frames[0].save(source, save_all=True, append_images=frames[1:], duration=50, loop=0)
        measurements = []
        for run_program in (
            lambda: run_colorseg(source, target, 64, False),
            lambda: subprocess.run(
                ["gifsicle", "-w", "-O3", "--colors", "64", source, "-o", target], check=True
            ),
        ):
            seconds = time_call(run_program, repeats=3)[0]
            error = compute_squared_error(read_frames(source), read_frames(target))
            measurements.append([target.stat().st_size, error, seconds])
        yield [name, *(f"{ratio:.2f}" for ratio in np.divide(*measurements))]


def compare_directories(directory):
    """Reduce every PNG to 256 colours with dithering. pngquant runs one process on each core."""
    paths, outputs = sorted(directory.glob("*.png")), [directory / name for name in ("own", "peer")]
    outputs[1].mkdir()

    def run_peer():
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            list(
                pool.map(lambda path: run_pngquant(path, outputs[1] / path.name, 256, True), paths)
            )

    own, peer = (
        time_call(run_colorseg, directory, outputs[0], 256, True, repeats=3)[0],
        time_call(run_peer, repeats=3)[0],
    )
    sizes = [sum(path.stat().st_size for path in output.glob("*.png")) for output in outputs]
    print(f"{len(paths)} mixed files: {peer / own:.2f}x as fast, size {sizes[0] / sizes[1]:.3f}")


def main():
    data, rows = parse_arguments(__doc__).data, []
    with tempfile.TemporaryDirectory() as directory:
        image_sets, mixed = make_image_sets(data), Path(directory, "mixed")
        mixed.mkdir()
        for name, (color_counts, images) in image_sets.items():
            rows += compare_files(Path(directory), name, color_counts, images)
            for index, image in enumerate(images):
                image.save(mixed / f"{name}{index}.png", icc_profile=None)
        compare_directories(mixed)
        print("Ours over gifsicle's:")
        animation_rows = compare_animations(Path(directory), image_sets["Photographs"][1][0])
        print_table(["Input", "Size", "Error", "Time"], animation_rows)
    print("Ours over pngquant's: the geometric mean, and in brackets the worst image.")
    print_table(["Input", "J", "Dither", "Size", "Error on black", "Error on white", "Time"], rows)


if __name__ == "__main__":
    main()
