"""The command ``train``: learn a model from masks, strokes or colour names."""

import argparse
from collections import Counter
from pathlib import Path

from .. import PixelClassifier, io
from ..model_selection import leave_one_image_out
from .batch import Batch
from .messages import format_cell, print_columns, print_message
from .options import group_names

_MAX_LEFT_OUT = 20


def run(args: argparse.Namespace) -> int:
    batch, names, output = Batch(args), group_names(args.name), Path(args.output)
    classifier = PixelClassifier(adapt_light=not args.fixed_light, random_state=args.seed)
    masks = None
    if args.from_names:
        batch.writer.check(output)
        files = [batch.get_file(path) for path in batch.sources]
        classifier.set_params(colors=names).fit(files)
    else:
        pairs = _pair_files(list(batch.sources), args.masks or args.strokes)
        batch = Batch(args, others=set(pairs.values()) - set(pairs))
        batch.writer.check(output)
        batch.sources = {path: batch.sources[path] for path in pairs}
        files = _check_images(batch)
        masks = io.read_named_masks(
            list(pairs.values()), names, strokes=bool(args.strokes), ignore_value=args.ignore_value
        )
        if len(found := set(masks.names.values())) < 2:
            raise ValueError(
                f"The masks show only {found.pop() if found else 'unpainted pixels'}. "
                "Paint and name the background too."
            )
        classifier.set_params(names=masks.names).fit(files, masks)
    with batch.writer.create(output) as temporary_path:
        io.save_model(classifier, temporary_path)
    print(f"Wrote {output}, from {len(files)} image{'s' * (len(files) > 1)}.", flush=True)

    classes = classifier.classes_[classifier.class_order_].tolist()
    if masks and (ious := leave_one_image_out(classifier, files, masks, max_count=_MAX_LEFT_OUT)):
        where = ", on the painted pixels only" if args.strokes else ""
        print(
            f"With one image left out at a time "
            f"({min(len(files), _MAX_LEFT_OUT)} of {len(files)}){where}:"
        )
        print_columns(
            [["class", "IoU"], *([name, format_cell(ious.get(name), ".3f")] for name in classes)]
        )
    else:
        advice = " Paint them in another image to get an IoU." if masks else ""
        print(f"Its classes are {', '.join(classes)}.{advice}", flush=True)
    return 0


def _pair_files(images: list[Path], masks: str) -> dict[Path, Path]:
    pairs, *unpaired = io.pair_masks(images, masks)
    for files, partner in zip(unpaired, ("mask", "image"), strict=True):
        if files:
            print_message(f"left out, with no {partner}: {', '.join(map(str, files))}")
    if not pairs:
        raise ValueError("No image has a mask. Name that of a.jpg a.png or a_mask.png.")
    return pairs


def _check_images(batch: Batch) -> list[io.ImageFile]:
    """Name every image that cannot be read or has other bands than most, and then refuse."""
    counts = batch.map_files("read", lambda path: io.open_image(batch.get_file(path)).n_bands)
    as_rgb = set(counts.values()) == {1, 3}
    for usual, _ in Counter(counts.values()).most_common(1):
        for path in (path for path in counts if counts[path] != usual and not as_rgb):
            batch.fail(
                path, ValueError(f"its number of bands is {counts[path]}, where most have {usual}.")
            )
    if batch.errors:
        raise ValueError(
            f"{batch.args.output} is not written. Mend the files named above, or move them away."
        )
    return [batch.get_file(path, as_rgb) for path in counts]
