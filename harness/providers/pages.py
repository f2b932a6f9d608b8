"""Reading the pages on which a server tells of itself. Any page may be missing, and any field of another type."""

import asyncio
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness.providers.wire import Json

NOT_SET = "not set"


@dataclass(frozen=True)
class Pages:
    """One server's pages. One that cannot be had in time is empty."""

    client: Any
    root: str
    seconds: float

    async def text(self, route: str) -> str:
        import httpx2

        try:
            async with asyncio.timeout(self.seconds):
                response = await self.client.get(self.root + route)
            return str(response.raise_for_status().text)
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, TimeoutError):
            return ""

    async def document(self, route: str) -> object:
        try:
            return json.loads(await self.text(route))
        except ValueError:
            return None

    async def fields(self, route: str) -> Json:
        return as_fields(await self.document(route))


@dataclass(frozen=True)
class Listing:
    """A server's list of models, and the name that was asked for."""

    model: str
    entries: list[Json]

    @property
    def named(self) -> Json:
        """The entry of the model that was asked for."""
        return entry_of(self.model, self.entries)

    @property
    def served(self) -> Json:
        """The entry of the model that answers, on an engine that answers to any name with the one that it has."""
        return self.entries[0] if len(self.entries) == 1 else self.named

    @property
    def is_mlx_lms(self) -> bool:
        """mlx-lm lists the repositories in the hub's cache, and gives them no owner."""
        are_bare = all(entry.keys() == {"id", "object", "created"} for entry in self.entries)
        return are_bare and any("/" in name_of(entry) for entry in self.entries)

    @property
    def owner(self) -> object:
        return self.served.get("owned_by")


@dataclass(frozen=True)
class Account:
    """What an engine's pages say of one model."""

    window: int | None = None
    slots: int | None = None
    facts: Mapping[str, object] = field(default_factory=dict)
    """If one changes, it is another model. One that is None is not known, and counts for nothing.

    A fact must outlast a restart, even with another window, other slots or less free memory. It keeps its name and
    its form for good, since stored runs are compared by them.
    """
    trained_window: int | None = None


def as_fields(value: object) -> Json:
    """Give a JSON object, or an empty one for anything else."""
    return value if isinstance(value, dict) else {}


def as_entries(value: object) -> list[Json]:
    """Give the objects in a JSON list, or none for anything else."""
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def name_of(entry: Json) -> str:
    """Give the name under which a model is listed."""
    return str(entry.get("id") or entry.get("name") or entry.get("key"))


def entry_of(model: str, entries: object) -> Json:
    """Give a model's entry in a list, or an empty one."""
    by_name = {name_of(entry): entry for entry in as_entries(entries)}
    return by_name.get(model) or by_name.get(f"{model}:latest") or {}


def number(fields: object, name: str) -> int | None:
    """Give a field that is a whole number above 0."""
    value = as_fields(fields).get(name)
    return value if isinstance(value, int) and value > 0 else None


def version_fact(engine: str, version: object) -> dict[str, object]:
    """Give the fact of an engine's version. All engines share its name, so that it tells them apart too."""
    return {"the server's version": f"{engine} {version}" if version else None}


def setting_facts(settings: Json, names: Iterable[str]) -> dict[str, object]:
    """Give a fact for each of the chosen settings. One that is not set is a fact too, so that setting it shows."""
    if not settings:
        return {}
    return {f"the server's {name}": NOT_SET if settings.get(name) is None else settings[name] for name in names}
