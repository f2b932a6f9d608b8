"""Asking a model. One file a protocol or engine, and one client that paces, pays and retries for any of them."""

from harness.core.errors import InputError
from harness.providers.base import Failure, Kind, Provider, Server
from harness.spec import Spec, catalogue
from harness.spec.common import MODEL_FORMS

__all__ = ["Failure", "Kind", "Provider", "Server", "make_provider"]


def make_provider(spec: Spec) -> Provider:
    """Make the provider that --model names. Nothing is contacted or loaded yet."""
    prefix, _, name = spec.model.partition(":")
    is_known = prefix in catalogue.PROVIDERS or catalogue.provider_name(spec.model) != prefix
    if not is_known or (not name and spec.provider_class().needs_name):
        raise InputError(f"Unknown model {spec.model!r}. Use {MODEL_FORMS}.")
    provider: Provider = spec.provider_class()(name, spec)
    return provider
