"""Which keys and headers go to a server, and which must not."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from harness.core.errors import InputError

_SECRET_NAME = re.compile(
    r"(?:^|[\W_])(?:key|token|auth|bearer|credentials?|passphrase|headers)$"
    r"|api.?key|authorization|secret|password|(?:access|auth|api).?token",
    re.IGNORECASE,
)
# Ordinary parameters whose names end as a secret's does.
_HARMLESS_NAME = re.compile(r"(?:cache|idempotency)_key$|(?:^|_)(?:bos|eos|pad|unk|stop|start|end|special)_token$")


def from_environment(variable: str, option: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        # A name in mixed case may be the key itself, given by mistake.
        shown = variable if variable.isupper() else "a variable"
        raise InputError(f"{option} names {shown}, which is not set.")
    return value


def refuse_secrets(parameters: object) -> None:
    """Parameters are stored and shown, so none may look like a key, at any depth."""
    if isinstance(parameters, list | tuple):
        for entry in parameters:
            refuse_secrets(entry)
    elif isinstance(parameters, Mapping):
        for name, value in parameters.items():
            is_secret = _SECRET_NAME.search(str(name)) and not _HARMLESS_NAME.search(str(name))
            if is_secret and isinstance(value, str | list | Mapping):
                raise InputError(
                    f"--param: {name} would be written to the run folder. "
                    "Give a key through --header NAME=VARIABLE or --api-key-env."
                )
            names_fields_of_a_schema = name == "properties" and isinstance(value, Mapping) and "type" in parameters
            refuse_secrets(list(value.values()) if names_fields_of_a_schema else value)


def header_values(variable: str) -> list[str]:
    """From one of the SDKs' variables, which have a line of NAME: VALUE for each header."""
    lines = os.environ.get(variable, "").splitlines()
    return [line.partition(":")[2].strip() for line in lines]


@contextmanager
def hidden(variables: Iterable[str]) -> Iterator[None]:
    """The SDKs read these when a client is made, and have no argument that says not to."""
    values = {name: os.environ.pop(name) for name in variables if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(values)
