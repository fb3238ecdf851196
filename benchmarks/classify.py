"""Compare the classifier with two random forests, each trained on three masks."""

import numpy as np
from common import geometric_mean, measure_peak_bytes, parse_arguments, print_table, time_call
from scipy import ndimage
from skimage.color import rgb2lab
from skimage.draw import line
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier
from subjects import SPLIT_OPTION, SUBJECTS, load_labelled_pairs, select_split

from sklearn_colorseg import PixelClassifier

SCORED_PIXEL_COUNT = 20_000


def extract_basic_features(image):
    return multiscale_basic_features(image, edges=False, sigma_max=16, channel_axis=-1)


class ForestBaseline:
    """The settings are those of scikit-image's example of trainable segmentation."""

    def __init__(self, extract_features):
        self.extract_features = extract_features
        self.forest = RandomForestClassifier(
            50, max_depth=10, max_samples=0.05, n_jobs=-1, random_state=0
        )

    def build_feature_table(self, image):
        return self.extract_features(image).reshape(image[..., 0].size, -1)

    def fit(self, images, masks):
        table = np.concatenate([self.build_feature_table(image) for image in images])
        self.forest.fit(table, np.concatenate([mask.ravel() for mask in masks]))
        return self

    def predict(self, image):
        return self.forest.predict(self.build_feature_table(image))


def draw_strokes(mask, rng):
    """Label 2% of the pixels, equally per class, in lines at least 2 pixels from a boundary."""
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


def compute_mean_iou(expected, predicted):
    return np.mean(
        [
            np.sum((expected == k) & (predicted == k)) / np.sum((expected == k) | (predicted == k))
            for k in np.unique(expected)
        ]
    )


def compare_classifiers(training, test, n_trials):
    """Return the four methods' mean IoU, and the ratios of scikit-image's times to ours."""
    rng, scores, ratios = np.random.default_rng(0), [], []
    pixel_indices = [rng.permutation(mask.size)[:SCORED_PIXEL_COUNT] for _, mask in test]
    feature_tables = {
        extract_features: [
            ForestBaseline(extract_features).build_feature_table(pair[0])[indices]
            for pair, indices in zip(test, pixel_indices, strict=True)
        ]
        for extract_features in (extract_basic_features, rgb2lab)
    }
    for _ in range(n_trials):
        images, masks = zip(*(training[i] for i in rng.permutation(len(training))[:3]), strict=True)
        own_fit_seconds, mask_model = time_call(PixelClassifier().fit, images, masks)
        stroke_model = PixelClassifier().fit(images, [draw_strokes(mask, rng) for mask in masks])
        peer_fit_seconds, peer_forest = time_call(
            ForestBaseline(extract_basic_features).fit, images, masks, repeats=1
        )
        forests = peer_forest, ForestBaseline(rgb2lab).fit(images, masks)
        for image_index, ((image, mask), scored_indices) in enumerate(
            zip(test, pixel_indices, strict=True)
        ):
            if not any(image is training_image for training_image in images):
                predictions = [
                    model.predict(image).ravel()[scored_indices]
                    for model in (mask_model, stroke_model)
                ]
                predictions += [
                    peer.forest.predict(feature_tables[peer.extract_features][image_index])
                    for peer in forests
                ]
                scores.append(
                    [
                        compute_mean_iou(mask.ravel()[scored_indices], labels)
                        for labels in predictions
                    ]
                )
        image = test[0][0]
        times = (
            time_call(peer_forest.predict, image, repeats=1)[0],
            time_call(mask_model.predict, image)[0],
        )
        ratios.append([peer_fit_seconds / own_fit_seconds, times[0] / times[1]])
    return [*np.mean(scores, axis=0), *geometric_mean(ratios)]


def main():
    args = parse_arguments(__doc__, part=SPLIT_OPTION)
    results = {}
    for name in SUBJECTS:
        pairs = load_labelled_pairs(args.data, name)
        # Held-out images are only tested, so that a set of four still has some to test.
        training = select_split(pairs, "all" if args.part == "all" else "tuning")
        training = [pair for pair in training if np.bincount(pair[1].ravel()).max() < pair[1].size]
        n_trials = 2 if pairs[0][1].size > 500_000 else 6
        results[name] = compare_classifiers(training, select_split(pairs, args.part), n_trials)
    metrics = np.array(list(results.values()))
    results["Mean"] = [*metrics[:, :4].mean(axis=0), *geometric_mean(metrics[:, 4:])]
    print_table(
        ["Set", "Masks", "Strokes", "scikit-image", "CIELAB forest", "Fit", "Predict"],
        [
            [name, *(f"{v:.3f}" for v in row[:4]), *(f"{v:.0f}x" for v in row[4:])]
            for name, row in results.items()
        ],
    )
    image, mask = load_labelled_pairs(args.data, "cwfid")[0]
    classifier = PixelClassifier().fit(image, mask.astype(np.int64))
    print(f"predict: {measure_peak_bytes(classifier.predict, image) / mask.size:.1f} bytes a pixel")


if __name__ == "__main__":
    main()
