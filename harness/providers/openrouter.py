"""Keeping a run at OpenRouter to one of its providers, which differ in their quantisation and their window."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.providers.pages import as_entries, number
from harness.providers.wire import Json

NAME_THE_PROVIDER = {"X-OpenRouter-Metadata": "enabled"}
NO_COMPRESSION = [{"id": "context-compression", "enabled": False}]  # Or it cuts the middle out of long prompts.
_ROOM_FOR_ANOTHER_TOKENIZER = 1.35


class Endpoint(NamedTuple):
    """One way in which one provider serves a model."""

    tag: str
    provider: str
    window: int


class Routing:
    """The choice of an endpoint. OpenRouter picks the first reply's among those with room, and the run keeps to it."""

    def __init__(self, preferences: object, longest_prompt: int) -> None:
        """`preferences` are the user's own, from --param."""
        self._preferences: Json = preferences if isinstance(preferences, dict) else {}
        self._wanted_window = _ROOM_FOR_ANOTHER_TOKENIZER * longest_prompt
        self._endpoints: Sequence[Endpoint] = ()

    def choose_among(self, page: Json) -> None:
        """Take in the page that lists a model's endpoints."""
        data = page.get("data")
        entries = as_entries(data.get("endpoints") if isinstance(data, dict) else None)
        allowed = [_endpoint(entry) for entry in entries if entry.get("tag") and self._is_allowed(entry)]
        enough = min(self._wanted_window, max((endpoint.window for endpoint in allowed), default=0))
        self._endpoints = [endpoint for endpoint in allowed if endpoint.window >= enough]

    def preferences(self, kept_to: str | None) -> Json | None:
        """Give a request's `provider` field."""
        tags = [kept_to] if kept_to else [endpoint.tag for endpoint in self._endpoints]
        if not tags:
            return self._preferences or None
        return self._preferences | {"only": tags, "allow_fallbacks": False}

    def tag_of(self, provider: str | None) -> str | None:
        """Give the endpoint to keep to, once this provider has answered. A reply may not name any."""
        tags = [endpoint.tag for endpoint in self._endpoints if provider in (None, endpoint.provider)]
        return tags[0] if tags else provider and provider.lower().replace(" ", "-")

    def _is_allowed(self, entry: Json) -> bool:
        wishes, tag = self._preferences, str(entry["tag"]).lower()
        names = {tag, tag.partition("/")[0], str(entry.get("provider_name")).lower()}

        def is_named_in(wish: str) -> bool:
            return any(str(name).lower() in names for name in wishes.get(wish) or ())

        is_wanted = all(is_named_in(wish) for wish in ("only", "order") if wishes.get(wish))
        quantisations = wishes.get("quantizations")
        is_precise_enough = not quantisations or entry.get("quantization") in quantisations
        return is_wanted and is_precise_enough and not is_named_in("ignore")


def provider_in(response: Json) -> str | None:
    """Give the name of the provider that answered."""
    endpoints = (response.get("openrouter_metadata") or {}).get("endpoints") or {}
    selected = (entry.get("provider") for entry in as_entries(endpoints.get("available")) if entry.get("selected"))
    return next(selected, None) or response.get("provider")


def _endpoint(entry: Json) -> Endpoint:
    window = number(entry, "max_prompt_tokens") or number(entry, "context_length") or 0
    return Endpoint(str(entry["tag"]), str(entry.get("provider_name")), window)
