"""The command ``train``: learn a model from masks, strokes or colour names."""

import argparse
from collections import Counter
from pathlib import Path

from .. import PixelClassifier, io
from ..model_selection import leave_one_image_out
from .batch import Batch
from .messages import format_cell, print_columns, print_line
from .options import group_names
from .plan import Plan

_MAX_LEFT_OUT = 20


def run(args: argparse.Namespace) -> int:
    batch = Batch(args)
    names = group_names(args.name)
    output = Path(args.output)
    classifier = PixelClassifier(adapt_light=not args.fixed_light, random_state=args.seed)
    plan = batch.plan
    masks = None
    plan.add_output(output, is_marked=True)
    if args.from_names:
        batch.start()
        files = [batch.get_file(path) for path in batch.pending]
        classifier.set_params(colors=names).fit(files)
    else:
        pairs = _pair_files(plan, args.masks or args.strokes)
        batch.start()
        files = _check_images(batch)
        masks = io.read_named_masks(
            list(pairs.values()), names, strokes=bool(args.strokes), ignore_value=args.ignore_value
        )
        if len(classes := sorted(set(masks.names.values()))) < 2:
            raise ValueError(
                f"The masks show only {classes[0] if classes else 'unpainted pixels'}. "
                "Paint and name the background too."
            )
        classifier.set_params(names=masks.names).fit(files, masks)
    with batch.writer.create(output) as temporary_path:
        io.save_model(classifier, temporary_path)
    print_line(f"Wrote {output}, from {len(files)} image{'s' * (len(files) > 1)}.")

    classes = classifier.classes_[classifier.class_order_].tolist()
    if masks and (ious := leave_one_image_out(classifier, files, masks, max_count=_MAX_LEFT_OUT)):
        where = ", on the painted pixels only" if args.strokes else ""
        print_line(
            f"With one image left out at a time "
            f"({min(len(files), _MAX_LEFT_OUT)} of {len(files)}){where}:"
        )
        print_columns(
            [["class", "IoU"], *([name, format_cell(ious.get(name), ".3f")] for name in classes)]
        )
    else:
        advice = " Paint them in another image to get an IoU." if masks else ""
        print_line(f"Its classes are {', '.join(classes)}.{advice}")
    return int(bool(batch.errors))


def _pair_files(plan: Plan, masks: str) -> dict[Path, Path]:
    """Find each image's mask, and leave the images that have none out of the plan."""
    pairs, unpaired_images, unpaired_masks = io.pair_masks(list(plan.sources), masks)
    if not pairs:
        raise ValueError(f"No image has a mask in {masks}. Name that of a.jpg a.png or a_mask.png.")
    plan.skipped |= dict.fromkeys(unpaired_images, "with no mask")
    plan.skipped |= dict.fromkeys(unpaired_masks, "with no image")
    sources = {path: plan.sources[path] for path in pairs}
    plan.add_inputs([masks, *pairs.values()])
    plan.sources = sources
    return pairs


def _check_images(batch: Batch) -> list[io.ImageFile]:
    """Name every image that cannot be read or has other bands than most, and then refuse."""
    counts = batch.map_files("read", lambda path: io.open_image(batch.get_file(path)).n_bands)
    as_rgb = set(counts.values()) == {1, 3}
    for usual, _ in Counter(counts.values()).most_common(1):
        for path in (path for path in counts if counts[path] != usual and not as_rgb):
            batch.record_error(
                path, ValueError(f"its number of bands is {counts[path]}, where most have {usual}.")
            )
    if batch.errors:
        raise ValueError(
            f"{batch.args.output} is not written. Fix the files listed above, or move them away."
        )
    return [batch.get_file(path, as_rgb) for path in counts]
