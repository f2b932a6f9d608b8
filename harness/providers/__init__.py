"""One file a wire protocol or engine: a Trial goes in, and a Reply or a Failure comes out."""

import pkgutil

from harness.core.errors import InputError
from harness.providers.base import Provider
from harness.spec import Spec

PROVIDERS = {
    "openai": "harness.providers.openai_chat:OpenAIChat",
    "azure": "harness.providers.openai_chat:AzureChat",
    "completions": "harness.providers.openai_chat:Completions",
    "anthropic": "harness.providers.anthropic_messages:AnthropicMessages",
    "local": "harness.providers.local:Local",
    "python": "harness.providers.function:Function",
    "sim": "harness.providers.sim:Simulator",
}


def make_provider(spec: Spec) -> Provider:
    """Nothing is contacted or loaded yet."""
    kind, _, name = spec.model.partition(":")
    if kind not in PROVIDERS or not (name or kind == "sim"):
        raise InputError(f"Unknown model {spec.model!r}. Use {Spec.model_fields['model'].description}.")
    provider: Provider = pkgutil.resolve_name(PROVIDERS[kind])(name, spec)
    if spec.base_url and not provider.is_remote:
        raise InputError(f"--base-url does not apply to {kind}. For a server, use openai:NAME or anthropic:NAME.")
    return provider
