"""Measure the classifier beside two random forests, each trained on three masks."""

import numpy as np
from common import geometric_mean, measure_peak_bytes, parse_arguments, print_table, time_call
from scipy import ndimage
from skimage.color import rgb2lab
from skimage.draw import line
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from subjects import PART, SUBJECTS, choose_part, load_labelled

from sklearn_colorseg import PixelClassifier

N_SCORED = 20_000


def basic_features(image):
    return multiscale_basic_features(image, edges=False, sigma_max=16, channel_axis=-1)


class Forest:
    """The settings are those of scikit-image's example of trainable segmentation."""

    def __init__(self, extract_features):
        self.extract_features = extract_features
        self.forest = RandomForestClassifier(
            50, max_depth=10, max_samples=0.05, n_jobs=-1, random_state=0
        )

    def table(self, image):
        return self.extract_features(image).reshape(image[..., 0].size, -1)

    def fit(self, images, masks):
        table = np.concatenate([self.table(image) for image in images])
        self.forest.fit(table, np.concatenate([mask.ravel() for mask in masks]))
        return self

    def predict(self, image):
        return self.forest.predict(self.table(image))


def draw_strokes(mask, rng):
    """Paint 2% of the pixels, as much of each class, in lines that keep 2 pixels from a border."""
    strokes, labels = np.full(mask.shape, -1), np.unique(mask)
    for label in labels:
        inside = ndimage.minimum_filter(mask == label, 5)
        positions, remaining = np.argwhere(inside), 0.02 * mask.size / len(labels)
        for start in rng.permutation(positions)[:5000]:
            angle = rng.uniform(0, 2 * np.pi)
            end = start + np.int64(len(mask) / 8 * np.array([np.sin(angle), np.cos(angle)]))
            path = line(*start, *end.clip(0, np.subtract(mask.shape, 1)))
            is_new = inside[path] & (strokes[path] < 0)
            strokes[path[0][is_new], path[1][is_new]] = label
            if (remaining := remaining - is_new.sum()) <= 0:
                break
    return strokes


def compute_mean_iou(true, found):
    return np.mean([np.sum((true == k) & (found == k)) / np.sum((true == k) | (found == k))
                    for k in np.unique(true)])  # fmt: skip


def measure(training, test, n_trials):
    """Return the four methods' mean IoU, and scikit-image's times over ours."""
    rng, scores, ratios = np.random.default_rng(0), [], []
    rows = [rng.permutation(mask.size)[:N_SCORED] for _, mask in test]
    tables = {
        extract_features: [
            Forest(extract_features).table(pair[0])[r] for pair, r in zip(test, rows, strict=True)
        ]
        for extract_features in (basic_features, rgb2lab)
    }
    for _ in range(n_trials):
        images, masks = zip(*(training[i] for i in rng.permutation(len(training))[:3]), strict=True)
        our_fit, ours = time_call(PixelClassifier().fit, images, masks)
        by_strokes = PixelClassifier().fit(images, [draw_strokes(mask, rng) for mask in masks])
        its_fit, peer_forest = time_call(Forest(basic_features).fit, images, masks, repeats=1)
        forests = peer_forest, Forest(rgb2lab).fit(images, masks)
        for at, ((image, mask), kept) in enumerate(zip(test, rows, strict=True)):
            if not any(image is seen for seen in images):
                found = [model.predict(image).ravel()[kept] for model in (ours, by_strokes)]
                found += [
                    peer.forest.predict(tables[peer.extract_features][at]) for peer in forests
                ]
                scores.append([compute_mean_iou(mask.ravel()[kept], labels) for labels in found])
        image = test[0][0]
        times = (
            time_call(peer_forest.predict, image, repeats=1)[0],
            time_call(ours.predict, image)[0],
        )
        ratios.append([its_fit / our_fit, times[0] / times[1]])
    return [*np.mean(scores, axis=0), *geometric_mean(ratios)]


def main():
    args = parse_arguments(__doc__, part=PART)
    results = {}
    for name in SUBJECTS:
        pairs = load_labelled(args.data, name)
        # Held-out images are only tested, so that a set of four still has some to test.
        training = choose_part(pairs, "all" if args.part == "all" else "tuning")
        training = [pair for pair in training if np.bincount(pair[1].ravel()).max() < pair[1].size]
        n_trials = 2 if pairs[0][1].size > 500_000 else 6
        results[name] = measure(training, choose_part(pairs, args.part), n_trials)
    figures = np.array(list(results.values()))
    results["Mean"] = [*figures[:, :4].mean(axis=0), *geometric_mean(figures[:, 4:])]
    print_table(
        ["Set", "Masks", "Strokes", "scikit-image", "CIELAB forest", "Fit", "Predict"],
        [
            [name, *(f"{v:.3f}" for v in row[:4]), *(f"{v:.0f}x" for v in row[4:])]
            for name, row in results.items()
        ],
    )
    image, mask = load_labelled(args.data, "cwfid")[0]
    classifier = PixelClassifier().fit(image, mask.astype(np.int64))
    print(f"predict: {measure_peak_bytes(classifier.predict, image) / mask.size:.1f} bytes a pixel")


if __name__ == "__main__":
    main()
