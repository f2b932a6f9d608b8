"""Which options were given for one model at one address, and so do not pass to another."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from harness.core.errors import log
from harness.spec.catalogue import provider_name
from harness.spec.options import flag

_SERVICE_OF = {"responses": "openai", "completions": "openai"}


class Party(NamedTuple):
    """The names of the options of a model that a run asks."""

    model: str
    address: str
    credentials: tuple[str, ...]  # These belong to the address.
    terms: tuple[str, ...]  # These belong to the model at that address.


MODEL = Party("model", "base_url", ("api_key_env", "header"), ("price",))
JUDGE = Party("judge", "judge_base_url", ("judge_api_key_env",), ("judge_price", "trust_judge"))


def given_for_another(options: Mapping[str, Any], changes: Mapping[str, Any]) -> list[str]:
    """Give the options that belong to a model or an address which the changes replace."""
    names: list[str] = []
    for party in (MODEL, JUDGE):
        model, address = options.get(party.model), _tidy(options.get(party.address))
        new_model, new_address = changes.get(party.model, model), _tidy(changes.get(party.address, address))
        if not model and not address:  # Then they were given for whichever model is named later.
            continue
        is_another_vendors = model and not new_address and _service_of(model) != _service_of(new_model)
        if new_address != address or is_another_vendors:
            names += [*party.credentials, *party.terms]
            note_keys_left_behind(party, options, changes)
        elif model and new_model != model:
            names += party.terms
    return names


def note_keys_left_behind(party: Party, options: Mapping[str, Any], changes: Mapping[str, Any]) -> None:
    """Tell the user, who would otherwise see only that the new address turns the run down."""
    for name in party.credentials:
        if options.get(name) and name not in changes:
            log.warning("%s was given for another address, so it is not used. To use it, give it again.", flag(name))


def _tidy(address: object) -> str | None:
    return str(address).strip().rstrip("/") if address else None


def _service_of(model: object) -> str:
    provider = provider_name(str(model))
    return _SERVICE_OF.get(provider, provider)
