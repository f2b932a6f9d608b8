"""Asking a server what it is, what it has loaded and how much it can read, by routes that cost nothing."""

import asyncio
from dataclasses import replace
from typing import Any, NamedTuple

from harness.providers.base import Server
from harness.providers.wire import Json, reading_the_environment, trust

_DEADLINE_SECONDS = 5
_WINDOW_FIELDS = ("max_model_len", "loaded_context_length", "context_length", "max_input_tokens")
_ROUTES = {
    "models": "/v1/models",
    "llama.cpp": "/props",
    "Ollama's loaded": "/api/ps",
    "Ollama's stored": "/api/tags",
    "LM Studio": "/api/v0/models",
}


class Probe(NamedTuple):
    """What a server says of itself and of one model."""

    server: Server
    loaded: dict[str, str]  # What the server says of the weights behind the model's name.


async def probe(address: str, model: str, headers: dict[str, str], timeout: float) -> Probe:
    """Ask a server about itself. Every route is optional, and the two vendors are asked only for their models."""
    import httpx2

    root = address.removesuffix("/v1")
    is_vendor = root.endswith(("//api.openai.com", "//api.anthropic.com"))
    names = ["models"] if is_vendor else list(_ROUTES)
    seconds = min(timeout, _DEADLINE_SECONDS)
    with reading_the_environment():
        client = httpx2.AsyncClient(headers=headers, verify=trust())
    async with client:
        found = await asyncio.gather(*(_get(client, root + _ROUTES[name], seconds) for name in names))
        pages: dict[str, Json] = {name: {} for name in _ROUTES} | dict(zip(names, found, strict=True))
        listed = _entry(pages["models"].get("data"), model) or await _get(client, f"{root}/v1/models/{model}", seconds)
    server = replace(_server(pages, listed, model), models=tuple(_by_name(pages["models"].get("data"))))
    return Probe(server, _loaded(pages, listed, model))


def _server(pages: dict[str, Json], listed: Json, model: str) -> Server:
    props = pages["llama.cpp"]
    if isinstance(settings := props.get("default_generation_settings"), dict):
        return Server("llama.cpp", _number(settings, "n_ctx"), _number(props, "total_slots"))
    if "models" in pages["Ollama's loaded"]:
        return Server("Ollama", _number(_entry(pages["Ollama's loaded"]["models"], model), "context_length"))
    if loaded := _number(_entry(pages["LM Studio"].get("data"), model), "loaded_context_length"):
        return Server("LM Studio", loaded)
    windows = [_number(listed, field) for field in _WINDOW_FIELDS] + [_number(listed.get("meta"), "n_ctx")]
    # OpenRouter's top_provider is only its default endpoint. Longer prompts are routed to others.
    window = min(filter(None, windows), default=_number(listed.get("top_provider"), "context_length"))
    return Server("vLLM or SGLang" if "max_model_len" in listed else None, window)


def _loaded(pages: dict[str, Json], listed: Json, model: str) -> dict[str, str]:
    served = pages["models"].get("data")
    if pages["llama.cpp"] and isinstance(served, list) and len(served) == 1 and isinstance(served[0], dict):
        listed = served[0]  # llama.cpp answers to any name with the one model that it has.
    in_ollama = _entry(pages["Ollama's stored"].get("models"), model)
    in_ollama = in_ollama or _entry(pages["Ollama's loaded"].get("models"), model)
    facts = {
        "the file that the server has loaded": pages["llama.cpp"].get("model_path"),
        "the size of the server's weights": _number(listed.get("meta"), "size"),
        "the weights that the server has loaded": listed.get("root") if "max_model_len" in listed else None,
        "the digest of the server's model": in_ollama.get("digest"),
        "the server's quantisation": _entry(pages["LM Studio"].get("data"), model).get("quantization"),
    }
    return {name: str(fact) for name, fact in facts.items() if fact}


async def _get(client: Any, url: str, seconds: float) -> Json:
    import httpx2

    try:
        async with asyncio.timeout(seconds):
            document = (await client.get(url)).raise_for_status().json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, TimeoutError):
        return {}
    return document if isinstance(document, dict) else {}


def _entry(entries: object, model: str) -> Json:
    by_name = _by_name(entries)
    return by_name.get(model) or by_name.get(f"{model}:latest") or {}


def _by_name(entries: object) -> dict[str, Json]:
    listed = [entry for entry in entries if isinstance(entry, dict)] if isinstance(entries, list) else []
    return {str(entry.get("id") or entry.get("name")): entry for entry in listed}


def _number(fields: object, name: str) -> int | None:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, int) and value > 0 else None
