"""Asking a model. One file a protocol or engine, and one client that paces, pays and retries for any of them."""

from difflib import get_close_matches

from harness.core.errors import InputError
from harness.providers.base import Failure, Kind, Provider, Server
from harness.spec import Spec, catalogue
from harness.spec.common import MODEL_FORMS

__all__ = ["Failure", "Kind", "Provider", "Server", "make_provider"]

_SPEAK_OPENAI = ("ollama", "vllm", "sglang", "llamacpp", "lmstudio", "openrouter")


def make_provider(spec: Spec) -> Provider:
    """Make the provider that --model names. Nothing is contacted or loaded yet."""
    prefix, _, name = spec.model.partition(":")
    if prefix in ("http", "https"):
        raise InputError("--model takes a name, such as openai:NAME. Give the address as --base-url.")
    is_known = prefix in catalogue.PROVIDERS or catalogue.provider_name(spec.model) != prefix
    if not is_known or (not name and spec.provider_class().needs_name):
        raise InputError(f"Unknown model {spec.model!r}. {_hint_for(spec.model)}Use {MODEL_FORMS}.")
    provider: Provider = spec.provider_class()(name, spec)
    return provider


def _hint_for(model: str) -> str:
    prefix, _, name = model.partition(":")
    if prefix in catalogue.PROVIDERS:
        return ""
    if name and (close := get_close_matches(prefix, catalogue.PROVIDERS, n=1, cutoff=0.75)):
        return f"Did you mean {close[0]}:{name}? "
    if name and prefix in _SPEAK_OPENAI:
        return f"Did you mean openai:{name}, with --base-url? "
    return f"Did you mean {'anthropic' if model.startswith('claude') else 'openai'}:{model}? "
