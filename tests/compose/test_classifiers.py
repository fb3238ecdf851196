import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from sklearn_colorseg import LocalFeatures, PerPixel, Pixels
from sklearn_colorseg.metrics import class_table, matched_iou_scorer


@pytest.mark.parametrize(
    "values",
    [
        [False, True],
        np.uint8([0, 255]),
        [9, 4],
        ["soil", "leaf"],
        np.uint8([[9, 9, 9], [0, 99, 0]]),
    ],
    ids=str,
)
def test_classifier_trains_on_masks_and_predicts_masks(field, values):
    images, masks = field[0], [np.array(values)[mask.astype(int)] for mask in field[1]]
    inner = make_pipeline(StandardScaler(), LogisticRegression())
    model = make_pipeline(LocalFeatures("mean"), PerPixel(inner)).fit(images[:2], masks[:2])
    predicted = model.predict(images[2])
    assert predicted.dtype == masks[2].dtype
    assert (predicted == masks[2]).mean() > 0.99
    assert model.score(images[2:], masks[2:]) > 0.99
    assert matched_iou_scorer(model, images[2], masks[2]) > 0.9
    assert min(class_table(model, images[2])["share"]) == pytest.approx(field[1][2].mean(), rel=0.2)


def test_sample_is_stratified_and_keeps_rare_labels(field):
    image, mask = field[0][0], field[1][0].astype(int)
    mask[0, :3] = 2
    model = PerPixel(GaussianNB(), sample_size=1000).fit(image, mask)
    expected = [1000 * np.mean(mask == 0), 1000 * np.mean(mask == 1), 3]
    assert_allclose(model.estimator_.class_count_, expected, atol=0.5)
    assert PerPixel(GaussianNB()).fit(image, mask).counts_.sum() == pytest.approx(20_000, abs=3)


def test_unknown_and_masked_pixels_are_skipped(field):
    image, mask = field[0][0], field[1][0]
    strokes, is_masked = np.full(mask.shape, -1), np.zeros(mask.shape, bool)
    strokes[::10], strokes[0], is_masked[0] = mask[::10], 5, True
    pixels = Pixels.from_image(image, mask=is_masked)
    model = PerPixel(GaussianNB()).fit(pixels, strokes)
    assert_array_equal(model.classes_, [0, 1])
    assert_array_equal(model.estimator_.class_count_, np.bincount(mask[10::10].ravel()))
    predicted, probabilities = model.predict(pixels), model.predict_proba(pixels)
    assert_array_equal(predicted.mask, is_masked)
    assert_array_equal(probabilities[1:].argmax(axis=2), predicted[1:])
    assert np.isnan(probabilities[0]).all()


def test_table_predictions_match_unwrapped_estimator(field):
    table, labels = field[0][0].reshape(-1, 3)[::9] / 255, field[1][0].ravel()[::9]
    expected = GaussianNB().fit(table, labels)
    model = PerPixel(GaussianNB()).fit(table, labels)
    assert_array_equal(model.predict(table), expected.predict(table))
    assert_allclose(model.predict_proba(table), expected.predict_proba(table))


def test_classifier_supports_grid_search(field):
    model = PerPixel(DecisionTreeClassifier(random_state=0), sample_size=2000)
    search = GridSearchCV(model, {"estimator__max_depth": [1, 6]}, cv=2, error_score="raise")
    assert search.fit(*field).best_params_ == {"estimator__max_depth": 6}


@pytest.mark.parametrize(
    ("y", "message"), [(None, "needs masks"), (-np.ones((80, 100)), "no pixel")]
)
def test_classifier_requires_labeled_pixels(small_photo, y, message):
    with pytest.raises(ValueError, match=message):
        PerPixel(GaussianNB()).fit(small_photo, y)
