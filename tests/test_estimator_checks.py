import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_colorseg import (
    HierarchicalHistogramClusterer,
    HilbertSampler,
    LocalFeatures,
    PixelClassifier,
    SOFMQuantizer,
)

ESTIMATORS = [SOFMQuantizer(), HierarchicalHistogramClusterer()]
STEPS = [LocalFeatures(["laplacian", "median"]), HilbertSampler(order=3)]


@parametrize_with_checks([*ESTIMATORS, SOFMQuantizer.from_paper(), PixelClassifier()])
def test_passes_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
    ],
)
def test_passes_scikit_learns_checks_of_names_and_output(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


def test_the_classifier_checks_column_names():
    estimator_checks.check_dataframe_column_names_consistency("classifier", PixelClassifier())


@pytest.mark.parametrize("estimator", [*ESTIMATORS, PixelClassifier()])
def test_no_tag_skips_checks(estimator):
    tags = get_tags(estimator)
    assert tags.input_tags.two_d_array
    assert not any([tags.non_deterministic, tags.no_validation, tags._skip_test])


@pytest.mark.parametrize("step", STEPS)
class TestStepsOnImages:
    def test_declares_that_it_needs_images(self, step):
        assert not get_tags(step).input_tags.two_d_array
        with pytest.raises(ValueError, match="no neighbours"):
            clone(step).fit(np.zeros((20, 3)))

    @pytest.mark.parametrize(
        "check",
        [
            "check_no_attributes_set_in_init",
            "check_parameters_default_constructible",
            "check_get_params_invariance",
            "check_set_params",
        ],
    )
    def test_handles_parameters_as_scikit_learn_does(self, step, check):
        getattr(estimator_checks, check)(type(step).__name__, step)

    def test_must_be_fitted_first(self, step, small_photo):
        with pytest.raises(NotFittedError):
            clone(step).transform(small_photo)

    def test_fit_returns_self_and_keeps_parameters(self, step, small_photo):
        fitted = clone(step)
        assert fitted.fit(small_photo) is fitted
        assert fitted.get_params() == step.get_params()
        assert fitted.n_features_in_ == 3

    def test_fit_transform_refit_and_pickle_agree(self, step, small_photo):
        expected = clone(step).fit_transform(small_photo)
        refitted = clone(step).fit(small_photo[..., :1]).fit(small_photo)
        for other in (refitted, pickle.loads(pickle.dumps(refitted))):
            result = other.transform(small_photo)
            assert_array_equal(np.asarray(result), np.asarray(expected))
            assert_array_equal(result.train_rows, expected.train_rows)

    def test_an_image_is_unaffected_by_the_others(self, step, small_photo):
        fitted = clone(step).fit(small_photo)
        batch_result = fitted.transform([small_photo[::-1], small_photo]).to_image()
        assert_array_equal(batch_result[1], fitted.transform(small_photo).to_image())

    def test_rejects_other_channel_counts_and_infinity(self, step, small_photo):
        fitted = clone(step).fit(small_photo)
        with pytest.raises(ValueError, match="expecting 3 features"):
            fitted.transform(small_photo[..., :2])
        with pytest.raises(ValueError, match="infinity"):
            fitted.transform(np.full((4, 4, 3), np.inf))
