"""Asking a server what it is, what it has loaded and how much it can read, by routes that cost nothing."""

import asyncio
from typing import Any, NamedTuple

from harness.core.errors import MeasurementError
from harness.providers.base import Server
from harness.providers.engines import ENGINES, Engine
from harness.providers.pages import Account, Listing, Pages, as_entries, as_fields, name_of, number
from harness.providers.wire import Json, reading_the_environment, trust, unreachable

_DEADLINE_SECONDS = 5
_VENDORS = ("//api.openai.com", "//api.anthropic.com")
_WINDOW_FIELDS = ("max_model_len", "loaded_context_length", "context_length", "max_input_tokens")


class Probe(NamedTuple):
    """What a server says of itself and of one model."""

    server: Server
    loaded: dict[str, str]  # What the server says of the weights and the settings behind the model's name.


async def probe(address: str, model: str, headers: dict[str, str], timeout: float) -> Probe:
    """Ask a server about itself. Every route is optional, and the two vendors are asked only for their models."""
    root = address.removesuffix("/v1")
    async with _new_client(headers) as client:
        pages = Pages(client, root, min(timeout, _DEADLINE_SECONDS))
        models = await pages.fields("/v1/models")
        listing = Listing(model, as_entries(models.get("data")))
        suspects = () if root.endswith(_VENDORS) else ENGINES
        found, as_listed = await asyncio.gather(_ask_the_engines(suspects, pages, listing), _as_listed(pages, listing))

    engine = next(iter(found), None)
    accounts = [*found.values(), as_listed]
    window = next((account.window for account in accounts if account.window), None)
    slots = next((account.slots for account in accounts if account.slots), None)
    trained_window = next((account.trained_window for account in accounts if account.trained_window), None)
    names = () if engine and not engine.lists_what_it_serves else tuple(map(name_of, listing.entries))
    return Probe(Server(engine.name if engine else None, window, slots, names, trained_window), _facts(accounts))


async def list_models(base_url: str, headers: dict[str, str]) -> list[Json] | None:
    """Give the models that a server lists, or None if it has no such page. Raises MeasurementError if it is shut."""
    import httpx2

    try:
        async with _new_client(headers) as client:
            response = await client.get(f"{base_url}/models", timeout=2 * _DEADLINE_SECONDS)
    except httpx2.HTTPError as error:
        raise MeasurementError(unreachable(error, base_url).explanation) from None
    if response.status_code in (401, 403):
        raise MeasurementError(f"{base_url} wants a key that it accepts. Name its variable with --api-key-env.")
    if response.status_code == 503:
        raise MeasurementError(f"{base_url} is not ready. It may still be loading its model.")
    try:
        entries = as_fields(response.json()).get("data", False)
    except ValueError:
        return None
    return None if entries is False else as_entries(entries)


async def fetch(url: str, headers: dict[str, str], timeout: float) -> Json:
    """Give one optional page, or nothing."""
    async with _new_client(headers) as client:
        return await Pages(client, url, min(timeout, _DEADLINE_SECONDS)).fields("")


def _new_client(headers: dict[str, str]) -> Any:
    import httpx2

    with reading_the_environment():
        return httpx2.AsyncClient(headers=headers, verify=trust())


async def _ask_the_engines(suspects: tuple[Engine, ...], pages: Pages, listing: Listing) -> dict[Engine, Account]:
    """Give the account of the engine that owns the model, or else of each whose pages the server has."""
    for engine in suspects:
        if engine.owner and engine.owner == listing.owner:
            return {engine: await engine.read(pages, listing) or Account()}
    accounts = await asyncio.gather(*(engine.read(pages, listing) for engine in suspects))
    return {engine: account for engine, account in zip(suspects, accounts, strict=True) if account}


async def _as_listed(pages: Pages, listing: Listing) -> Account:
    """Give what any server may say in the model's own entry."""
    entry = listing.named or await pages.fields(f"/v1/models/{listing.model}")
    windows = [number(entry, name) for name in _WINDOW_FIELDS] + [number(entry.get("meta"), "n_ctx")]
    # OpenRouter's top_provider is only its default endpoint. Longer prompts are routed to others.
    window = min(filter(None, windows), default=number(entry.get("top_provider"), "context_length"))
    facts = {
        "the size of the server's weights": number(entry.get("meta"), "size"),
        "the weights that the server has loaded": entry.get("root") if "max_model_len" in entry else None,
    }
    return Account(window, facts=facts)


def _facts(accounts: list[Account]) -> dict[str, str]:
    """Give the facts that are known. Where two accounts have one, the first counts."""
    facts: dict[str, str] = {}
    for account in accounts:
        for name, fact in account.facts.items():
            if fact not in (None, ""):
                facts.setdefault(name, str(fact))
    return facts
