"""The random forest of scikit-image's example of trainable segmentation."""

import numpy as np
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

MAX_TREE_SAMPLE_COUNT = 5000


class Forest:
    """Each tree gets a fixed number of pixels. The example's 5% is too few of a stroke."""

    @staticmethod
    def extract_features(image):
        image = np.atleast_3d(image)
        features = multiscale_basic_features(image, edges=False, sigma_max=16, channel_axis=-1)
        return features.reshape(-1, features.shape[2])

    def fit(self, images, masks):
        rng, features, labels = np.random.default_rng(0), [], []
        for image, mask in zip(images, masks, strict=True):
            indices = rng.permutation(np.flatnonzero(mask >= 0))[: 10 * MAX_TREE_SAMPLE_COUNT]
            features.append(self.extract_features(image)[indices])
            labels.append(mask.ravel()[indices])
        count = min(MAX_TREE_SAMPLE_COUNT, sum(map(len, labels)))
        self.trees = RandomForestClassifier(
            50, max_depth=10, max_samples=count, n_jobs=-1, random_state=0
        ).fit(np.concatenate(features), np.concatenate(labels))
        return self

    def predict(self, image):
        return self.trees.predict(self.extract_features(image)).reshape(image.shape[:2])
