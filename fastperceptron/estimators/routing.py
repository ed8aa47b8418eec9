"""scikit-learn's metadata routing. It is imported only when it asks."""

import copy
from typing import Any, Self

_METADATA = {
    "fit": ("sample_weight", "coef_init", "intercept_init", "validation", "callback", "client"),
    "partial_fit": ("sample_weight", "classes"),
    "score": ("sample_weight",),
}


class MetadataRouting:
    _metadata_request: Any  # the name under which `sklearn.clone` carries it over

    def get_metadata_routing(self) -> Any:
        from sklearn.utils.metadata_routing import MetadataRequest

        if "_metadata_request" in vars(self):
            return copy.deepcopy(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method, names in _METADATA.items():
            for name in names:
                getattr(request, method).add_request(param=name, alias=None)
        return request

    def _set_request(self, method: str, aliases: dict[str, Any]) -> Self:
        from sklearn import get_config
        from sklearn.utils.metadata_routing import UNCHANGED

        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "This method is only available when metadata routing is enabled: call "
                "sklearn.set_config(enable_metadata_routing=True)"
            )
        if unknown := set(aliases) - set(_METADATA[method]):
            raise TypeError(f"Unexpected args: {unknown}. {method} takes {_METADATA[method]}")
        request = self.get_metadata_routing()
        for name, alias in aliases.items():
            if alias is not UNCHANGED:
                getattr(request, method).add_request(param=name, alias=alias)
        self._metadata_request = request
        return self

    def set_fit_request(self, **aliases: Any) -> Self:
        """Say which metadata a router should pass to `fit`, such as `sample_weight=True`."""
        return self._set_request("fit", aliases)

    def set_partial_fit_request(self, **aliases: Any) -> Self:
        return self._set_request("partial_fit", aliases)

    def set_score_request(self, **aliases: Any) -> Self:
        return self._set_request("score", aliases)
