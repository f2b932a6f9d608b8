"""Values as people type them, on a command line or in a TOML file."""

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([km]?)", re.IGNORECASE)
_MULTIPLIERS = {"": 1, "k": 1000, "m": 1_000_000}
_SECRET_NAME = re.compile(r"api.?key|authorization|secret|password|(access|auth).?token|headers", re.IGNORECASE)


def entries(value: object) -> list[Any]:
    """A comma-separated string, a list or a lone value, as a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


def size(value: object) -> int:
    """8000, 8k, 8K or 0.008m."""
    match = _SIZE.fullmatch(str(value).strip().replace("_", ""))
    number = Decimal(match[1]) * _MULTIPLIERS[match[2].lower()] if match else None
    if number is None or number % 1:
        raise ValueError(f"{value!r} is not a whole number such as 8000, 8k or 1m")
    return int(number)


def sizes(value: object) -> tuple[int, ...]:
    parts = entries(value)
    if any(re.fullmatch(r"0\d\d", str(part)) for part in parts):
        raise ValueError("commas separate the values, so write 8000 or 8k and not 8,000")
    return tuple(sorted(set(map(size, parts))))


def percents(value: object) -> tuple[float, ...]:
    parts = [str(part) for part in entries(value)]
    try:
        numbers = sorted({float(part.removesuffix("%")) for part in parts})
    except ValueError:
        raise ValueError(f"{value!r} is not a list of percentages such as 0,50,100") from None
    if outside := [number for number in numbers if not 0 <= number <= 100]:
        raise ValueError(f"{outside[0]:g} is not a percentage from 0 to 100")
    if numbers and 0 < numbers[-1] <= 1 and not any(part.endswith("%") for part in parts):
        raise ValueError(
            "these are ambiguous, since depths are in percent. Write 0,50,100 for the start, middle and end, "
            "or add % signs if you mean the first percent"
        )
    return tuple(numbers)


def share(value: object) -> float:
    """0.85, 85 or 85%."""
    text = str(value).strip()
    number = float(text.removesuffix("%"))
    return number / 100 if number > 1 or text.endswith("%") else number


def parameters(value: object) -> dict[str, Any]:
    """KEY=JSON pairs. A value that is not JSON is a string."""
    if isinstance(value, dict):
        parsed = value
    else:
        parsed = {}
        for pair in [value] if isinstance(value, str) else entries(value):
            name, equals, text = str(pair).partition("=")
            if not (name and equals):
                raise ValueError("write each one as KEY=JSON, such as top_p=0.9")
            try:
                parsed[name] = json.loads(text)
            except ValueError:
                parsed[name] = text
    for name in parsed:
        if _SECRET_NAME.search(name):
            raise ValueError(f"{name} would be written to the run folder. Give a key through --api-key-env")
        if name in ("model", "messages", "prompt", "system", "stream", "max_tokens", "max_completion_tokens"):
            raise ValueError(f"ucurve sets {name} itself. See --model, --system, --stream and --max-output-tokens")
    return parsed


def address(value: str) -> str:
    parts = urlsplit(value)
    if parts.username or parts.password or parts.query:
        raise ValueError("an address with a password or a query would be written to the run folder. Use --api-key-env")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give a full address, such as http://localhost:8000/v1")
    return value.rstrip("/")


def shard(value: object) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", "/".join(map(str, entries(value))))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError("write I/N with I from 1 to N, such as 2/8")
    return int(match[1]), int(match[2])
