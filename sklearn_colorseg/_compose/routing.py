"""Method delegation and metadata routing for the meta-estimators."""

from collections.abc import Callable
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping, process_routing


def estimator_has(*names: str) -> Callable[[Any], bool]:
    """Return an `available_if` check that the wrapped estimator has any of `names`."""
    return lambda self: any(hasattr(self.estimator, name) for name in names)


class RoutingMixin:
    """Pass metadata to `estimator`: all that is given or, with routing on, what it requests."""

    estimator: Any

    # Only the wrapped estimator requests `sample_weight`.
    __metadata_request__fit = {"sample_weight": UNUSED}  # noqa: RUF012
    __metadata_request__score = {"sample_weight": UNUSED}  # noqa: RUF012

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the router for scikit-learn's metadata routing.

        Returns
        -------
        MetadataRouter
            It routes to the wrapped estimator's ``fit`` and ``score``.
        """
        mapping = MethodMapping().add(caller="score", callee="score")
        for caller in ("fit", "fit_predict", "fit_transform"):
            mapping.add(caller=caller, callee="fit")
        router = MetadataRouter(owner=type(self).__name__)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def _route_params(
        self, method: str, sample_weight: Any, params: dict[str, Any]
    ) -> dict[str, Any]:
        if sample_weight is not None:
            params = params | {"sample_weight": sample_weight}
        if get_config()["enable_metadata_routing"]:
            return dict(process_routing(self, method, **params)["estimator"][method])
        return params
