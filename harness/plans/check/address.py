"""From what a user pastes to a server's base URL and the name of its model."""

import re
from typing import Any, NamedTuple

from harness.core.errors import InputError, MeasurementError
from harness.providers import make_provider
from harness.providers.pages import Listing, name_of
from harness.providers.probe import list_models
from harness.providers.remote import Remote
from harness.providers.wire import Json
from harness.spec import Spec, catalogue, values

_ROUTE = re.compile(r"/(?:chat/completions|completions|responses|messages|models)/?$")
_OF_ACCESS = ("api_key_env", "header", "timeout")
_NAME_OF_WHAT_MLX_HAS_LOADED = "default_model"


class Target(NamedTuple):
    """What is to be checked."""

    model: str
    base_url: str


async def find_the_model(address: str, model: str | None, options: dict[str, Any]) -> Target:
    """Ask the server at an address what it serves. `model` is a name that it lists, or any --model."""
    pasted = _ROUTE.sub("", address.strip() if "://" in address else f"http://{address.strip()}")
    given: str = values.parse(values.Address, pasted, "The address")
    candidates = [given] if given.endswith("/v1") else [f"{given}/v1", given]
    prefix = (model or "").partition(":")[0]
    if model and prefix in catalogue.PROVIDERS and prefix != "openai":
        return Target(model, given if prefix in ("azure", "gemini", "bedrock", "vertex") else candidates[0])

    access = {name: options[name] for name in _OF_ACCESS if name in options}
    provider = make_provider(Spec(model="openai:any", base_url=given, **access))
    assert isinstance(provider, Remote)
    provider.check()
    base_url, entries = candidates[0], None
    for candidate in candidates:
        entries = await list_models(candidate, provider.headers_of_a_probe())
        if entries is not None:
            base_url = candidate
            break
    name = model.removeprefix("openai:") if model else _the_one_model(given, entries)
    return Target(f"openai:{name}", base_url)


def _the_one_model(address: str, entries: list[Json] | None) -> str:
    if entries is None:
        raise MeasurementError(f"{address} has no list of models at /v1/models. Check the address, or give --model.")
    names = [name_of(entry) for entry in entries if "embed" not in name_of(entry).lower()]
    if len(names) == 1:
        return names[0]
    if not names:
        raise InputError(f"{address} lists no model that writes text. Load one, or name it with --model.")
    if Listing("", entries).is_mlx_lms:
        names.insert(0, f"{_NAME_OF_WHAT_MLX_HAS_LOADED} (on mlx-lm, the one that it started with)")
    listed = "".join(f"\n  {name}" for name in names)
    raise InputError(f"{address} has several models. Choose one with --model:{listed}")
