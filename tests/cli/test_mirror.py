"""``quantize --copy-if-larger``, and a property test of all commands over random trees."""

import os
import re
import shutil
import stat
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import png
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from sklearn_colorseg import PixelClassifier, io
from sklearn_colorseg._cli.main import main
from sklearn_colorseg._files.png_chunks import pack_chunks

pytestmark = [
    pytest.mark.usefixtures("in_directory"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs links, modes and any bytes in names"),
]
MIRROR = "quantize site -o mirror --recursive --copy-if-larger"
NAMES = ["a", "A", "b c", "-x", ".hidden", "=1+1", "é", os.fsdecode(b"\xff"), "a.png", "out"]


def run_cli(command_line):
    return main(command_line.split())


def describe_tree(root):
    """Return each entry's mode and its content or destination, by relative path."""
    entries = {}
    for directory, directory_names, file_names in Path(root).walk():
        for path in (directory / name for name in (*directory_names, *file_names)):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else None
            entries[path.relative_to(root)] = (
                mode,
                os.readlink(path) if path.is_symlink() else content,
            )
    return entries


@pytest.fixture
def site(in_directory):
    Path("site").mkdir()
    shutil.copy("in.png", "site/photo.png")


def test_mirror_has_every_entry_with_its_permissions(site, capsys):
    for directory in ("site/empty", "site/.private"):
        Path(directory).mkdir()
    for name in ("run.sh", ".private/key", "map.tif", "map.tif.aux.xml", "map.tif.ovr"):
        Path("site", name).write_text(name)
    for link, destination in {"latest.png": "photo.png", "up": "..", "dangling": "x"}.items():
        Path("site", link).symlink_to(destination)
    for name, mode in {"run.sh": 0o755, "photo.png": 0o640, ".private": 0o500, ".": 0o750}.items():
        Path("site", name).chmod(mode)
    source = describe_tree("site")
    for _ in range(2):
        assert run_cli(MIRROR) == 0
        mirror = describe_tree("mirror")
        mode, content = mirror[Path("photo.png")]
        assert mirror == source | {Path("photo.png"): (0o100640, content)}
        assert Path("mirror").stat().st_mode == 0o40750
        saved_bytes = len(source[Path("photo.png")][1]) - len(content)
        assert saved_bytes > 10_000
        assert capsys.readouterr().out.splitlines()[-1] == f"Saved {saved_bytes} bytes."


def test_changed_entries_need_force_and_links_are_replaced_not_followed(site):
    Path("outside.txt").write_text("keep")
    Path("site/docs").mkdir()
    for name in ("was_link", "link"):
        Path("site", name).symlink_to("../outside.txt")
    assert run_cli(MIRROR) == 0
    first, outside = describe_tree("mirror"), Path("outside.txt").stat()
    for name in ("was_link", "link"):
        Path("site", name).unlink()
    Path("site/was_link").write_text("new")
    Path("site/link").symlink_to("photo.png")
    for name in ("photo.png", "docs"):
        Path("site", name).chmod(0o700)
    assert run_cli(MIRROR) == 1
    assert describe_tree("mirror") == first
    assert run_cli(f"{MIRROR} --force") == 0
    photo = {Path("photo.png"): (0o100700, first[Path("photo.png")][1])}
    assert describe_tree("mirror") == describe_tree("site") | photo
    assert Path("outside.txt").stat()[:7] == outside[:7]
    assert Path("outside.txt").read_text() == "keep"


def test_images_that_quantizing_would_corrupt_are_copied(site, small_photo, field):
    imagecodecs.imwrite("site/depth.png", small_photo[..., 0] * np.uint16(9))
    imagecodecs.imwrite("site/deep.png", small_photo * np.uint16(257))
    shutil.copy("in.png", "site/map.png")
    Path("site/map.pgw").write_text("2\n0\n0\n-2\n101\n199\n")
    shutil.copy("in.png", "site/misnamed.gif")
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(small_photo).save("site/rotated.png", exif=exif)
    assert run_cli("segment in.png -o site/labels.png --classes 40") == 0
    assert run_cli(f"{MIRROR} --colors 2") == 0
    changed = dict(describe_tree("mirror").items() - describe_tree("site").items())
    assert list(changed) == [Path("photo.png")]


@pytest.mark.parametrize("options", ["", "--colors 300", "--shared"])
def test_text_chunks_are_kept_before_and_after_pixel_data(site, small_photo, options):
    text = PngInfo()
    text.add_text("mxfile", "<diagram/>")
    text.add_text("dpi", "high", zip=True)
    text.add_itxt("Title", "pole \u017c", "pl")
    exif = Image.Exif()
    exif[0x8298] = "CC BY 4.0"
    Image.fromarray(small_photo).save("site/photo.png", pnginfo=text, exif=exif, compress_level=0)
    content = Path("site/photo.png").read_bytes()
    trailing_chunks = pack_chunks(
        [(b"tEXt", b"Comment\0after the pixels"), (b"tIME", bytes([7, 0, 1, 1, 0, 0, 0]))]
    )
    Path("site/photo.png").write_bytes(content[:-12] + trailing_chunks + content[-12:])
    assert run_cli(f"{MIRROR} {options}") == 0
    assert Path("mirror/photo.png").stat().st_size < len(content)
    source, mirror = (
        [c for c in png.Reader(bytes=path.read_bytes()).chunks() if c[0][1:3] in b"EX TX XI"]
        for path in (Path("site/photo.png"), Path("mirror/photo.png"))
    )
    assert len(source) == 5
    assert mirror == source


def test_gif_keeps_its_comment_loop_and_frames(site, small_photo):
    frames = [Image.fromarray(np.roll(small_photo, shift, 1)) for shift in (0, 9)]
    frames[0].save("site/a.gif", save_all=True, append_images=frames[1:], comment="credit", loop=3)
    assert run_cli(MIRROR) == 0
    assert Path("mirror/a.gif").stat().st_size < Path("site/a.gif").stat().st_size
    with Image.open("mirror/a.gif") as image:
        assert (image.info["comment"], image.info["loop"], image.n_frames) == (b"credit", 3, 2)
    with pytest.raises(ValueError, match="both be PNGs"):
        io.copy_metadata("site/a.gif", "mirror/photo.png")


@pytest.mark.parametrize("shared", ["", "--shared"])
def test_unreadable_entries_give_a_message_and_status_1(site, shared, capsys):
    Path("site/damaged.png").write_bytes(Path("in.png").read_bytes()[:500])
    assert run_cli(f"{MIRROR} {shared}") == 1
    assert capsys.readouterr().err.count("site/damaged.png is damaged") == 1
    assert Path("mirror/damaged.png").read_bytes() == Path("site/damaged.png").read_bytes()
    Path("site/damaged.png").unlink()
    os.mkfifo("site/pipe.png")
    assert run_cli(f"{MIRROR} {shared}") == 1
    assert "site/pipe.png is not a regular file" in capsys.readouterr().err


def test_mirror_inside_its_source_does_not_grow(site, capsys):
    Path("site/notes.txt").write_text("first")
    command_line = "quantize site -o site/mirror --recursive --copy-if-larger"
    assert (
        run_cli(command_line)
        == run_cli(command_line)
        == run_cli(f"{command_line} --colors 2 --force")
        == 0
    )
    assert "as the output directory: site/mirror" in capsys.readouterr().err
    assert sorted(os.listdir("site/mirror")) == ["notes.txt", "photo.png"]
    assert_array_equal(np.unique(Image.open("site/mirror/photo.png")), [0, 1])
    Path("site/mirror/notes.txt").write_text("an original")
    assert run_cli(f"{command_line} --force") == 1
    assert Path("site/mirror/notes.txt").read_text() == "an original"


def test_two_trees_merge_unless_a_link_conflicts_with_a_directory(site, capsys):
    for name in ("site/media/a.txt", "other/media/b.txt"):
        Path(name).parent.mkdir(parents=True)
        Path(name).touch()
    assert run_cli(MIRROR.replace("site", "site other")) == 0
    assert sorted(os.listdir("mirror/media")) == ["a.txt", "b.txt"]
    Path("site/media").rename("uploads")
    Path("site/media").symlink_to("../uploads")
    assert run_cli("quantize site other -o second --recursive --copy-if-larger") == 1
    assert "second/media cannot hold two" in capsys.readouterr().err
    assert os.listdir("uploads") == ["a.txt"]


def make_random_tree(root, rng, images, entry_count):
    """Add directories, images, other files, and links into and out of the tree."""
    root.mkdir(parents=True, exist_ok=True)
    directories = [root]
    destinations = [Path("private"), Path("private/a.png"), Path("absent"), Path("tree")]
    for _ in range(entry_count):
        kind = rng.choice(["directory", "image", "image", "image", "text", "link"])
        suffix = "" if kind == "directory" else rng.choice([".png", ".png", ".jpg", ".tif", ""])
        path = directories[rng.integers(len(directories))] / f"{rng.choice(NAMES)}{suffix}"
        if os.path.lexists(path):
            continue
        if kind == "link":
            path.symlink_to(
                os.path.relpath(destinations[rng.integers(len(destinations))], path.parent)
            )
            continue
        if kind == "directory":
            path.mkdir()
            directories.append(path)
        elif kind == "image":
            images[rng.integers(len(images))].save(path, None if suffix else "PNG")
        else:
            path.write_bytes(rng.bytes(20))
        path.chmod(rng.choice([0o700, 0o750, 0o755]))
        destinations.append(path)


@pytest.fixture(scope="module")
def model(field):
    return PixelClassifier().fit(field[0][0], field[1][0])


@pytest.mark.parametrize("seed", range(120))
def test_no_input_changes_and_each_entry_is_written_copied_or_reported(seed, field, model, capsys):
    rng = np.random.default_rng(seed)
    images = [Image.fromarray(image[:40, :50]) for image in field[0]]
    Path("private").mkdir()
    images[0].save("private/a.png")
    io.save_model(model, "private/a.model")
    make_random_tree(Path("tree"), rng, images, 12)
    output = Path(rng.choice(["result", "result", "tree/out", "tree/new/out", "tree"]))
    if output.name == "result" and rng.random() < 0.6:
        make_random_tree(output, rng, images, 4)
    output.parent.mkdir(exist_ok=True)
    is_mirror = seed % 2 == 0
    other_commands = ["quantize", "segment --shared", "cover --model private/a.model"]
    command = (
        "quantize --copy-if-larger" if is_mirror else f"{rng.choice(other_commands)} --report r.csv"
    )
    source, private = describe_tree("tree"), describe_tree("private")
    outcomes = []
    for force in (rng.choice(["", "--force"]), "--force"):
        before = describe_tree(".")
        status = run_cli(f"{command} tree -o {output} --recursive {force}")
        after, errors = describe_tree("."), capsys.readouterr().err
        outcomes.append((status, after))
        assert source.items() <= describe_tree("tree").items()
        assert describe_tree("private") == private
        assert force or before.items() <= after.items()
        if status and "[#" not in errors and after == before:  # The plan was rejected.
            assert errors
            continue
        report = Path("r.csv").read_text("utf-8") if Path("r.csv").exists() else ""
        for path, (mode, content) in source.items():
            names = [str(Path("tree", p)) for p in (path, *path.parents[:-1])]
            names = [name.encode(errors="backslashreplace").decode() for name in names]
            is_reported = any(
                re.search(f"{re.escape(name)}(,|:| is| lies|\n)", errors) for name in names
            )
            if is_mirror and not is_reported:
                copy_mode, copy = after[output / path]
                assert copy_mode == mode
                assert copy == content or (copy[:4] == b"\x89PNG" and len(copy) < len(content))
            elif not is_mirror and not stat.S_ISDIR(mode):
                assert is_reported or f'{names[0]}"' in report or "is not written" in errors
    if outcomes[0][0] == 0:
        assert outcomes[1] == outcomes[0]
