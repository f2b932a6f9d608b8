"""Asking a server what it is and how much it can read, by routes that cost nothing."""

import asyncio
from ssl import SSLContext
from typing import Any

import httpx2

from harness.providers.base import Server

_WINDOW_FIELDS = ("max_model_len", "loaded_context_length", "context_length", "max_input_tokens")


async def probe(address: str, model: str, headers: dict[str, str], trust: SSLContext) -> Server:
    """Every route is optional. Those of particular engines are tried only where no key would go astray."""
    root = address.removesuffix("/v1")
    routes = [f"{root}/v1/models", f"{root}/props", f"{root}/api/ps", f"{root}/api/v0/models"]
    if root.endswith(("//api.openai.com", "//api.anthropic.com")):
        routes = routes[:1]
    async with httpx2.AsyncClient(headers=headers, timeout=5, verify=trust) as client:
        documents = await asyncio.gather(*(_get(client, route) for route in routes))
        models, props, ollama, studio = documents + [{}] * (4 - len(documents))
        listed = _entry(models.get("data"), model) or await _get(client, f"{root}/v1/models/{model}")

    if isinstance(settings := props.get("default_generation_settings"), dict):
        return Server("llama.cpp", _number(settings, "n_ctx"), _number(props, "total_slots"))
    if "models" in ollama:
        return Server("Ollama", _number(_entry(ollama["models"], model), "context_length"))
    if loaded := _number(_entry(studio.get("data"), model), "loaded_context_length"):
        return Server("LM Studio", loaded)
    windows = [_number(listed, field) for field in _WINDOW_FIELDS]
    windows += [_number(listed.get("meta"), "n_ctx"), _number(listed.get("top_provider"), "context_length")]
    return Server("vLLM or SGLang" if "max_model_len" in listed else None, min(filter(None, windows), default=None))


async def _get(client: httpx2.AsyncClient, url: str) -> dict[str, Any]:
    try:
        document = (await client.get(url)).raise_for_status().json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError):
        return {}
    return document if isinstance(document, dict) else {}


def _entry(entries: object, model: str) -> dict[str, Any]:
    for entry in entries if isinstance(entries, list) else []:
        if isinstance(entry, dict) and (entry.get("id") or entry.get("name")) in (model, f"{model}:latest"):
            return entry
    return {}


def _number(fields: object, name: str) -> int | None:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, int) and value > 0 else None
