"""The types that options have, and how each reads its value as people type it, in a flag or in TOML."""

import codecs
import json
import os
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from harness.core.errors import InputError

CURVE_DEPTHS = (0, 3, 8, 20, 50, 80, 92, 97, 100)  # Recall changes fastest near the ends, which tell most about τ.

_SIZE = re.compile(r"(\d+(?:\.\d+)?(?:e\+?0?\d)?)\s*([km]?)", re.IGNORECASE)
_MULTIPLIERS = {"": 1, "k": 1000, "m": 1_000_000}
_DURATION = re.compile(r"(\d++(?:\.\d++)?)\s*+([smh]?)\s*+")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_SECRET_NAME = re.compile(r"api.?key|authorization|secret|password|(access|auth).?token|headers", re.IGNORECASE)
_OWN_PARAMETERS = ("model", "messages", "prompt", "system", "stream", "max_tokens", "max_completion_tokens")
MAX_LENGTH = 10_000_000


def entries(value: object) -> list[Any]:
    """Give a comma-separated string, a list or a lone value as a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


def size(value: object) -> int:
    """Read a whole number, such as 8000, 8k, 8K, 0.008m or 8e+03."""
    match = _SIZE.fullmatch(str(value).strip().replace("_", ""))
    number = Decimal(match[1]) * _MULTIPLIERS[match[2].lower()] if match else None
    if number is None or number % 1:
        raise ValueError(f"{value!r} is not a whole number such as 8000, 8k or 1m")
    return int(number)


def sizes(value: object) -> tuple[int, ...]:
    """Read a list of whole numbers, and sort it."""
    parts = entries(value)
    if any(re.fullmatch(r"0\d\d", str(part)) for part in parts):
        raise ValueError("commas separate the values, so write 8000 or 8k and not 8,000")
    return tuple(sorted(set(map(size, parts))))


def percents(value: object) -> tuple[float, ...]:
    """Read a list of percentages, in which the word curve stands for nine of them."""
    parts = [str(part) for part in entries(value)]
    if "curve" in parts:
        parts = [part for part in parts if part != "curve"] + list(map(str, CURVE_DEPTHS))
    try:
        numbers = sorted({float(part.removesuffix("%")) for part in parts})
    except ValueError:
        raise ValueError(f"{value!r} is not a list of percentages such as 0,50,100, nor the word curve") from None
    if outside := [number for number in numbers if not 0 <= number <= 100]:
        raise ValueError(f"{outside[0]:g} is not a percentage from 0 to 100")
    if numbers and 0 < numbers[-1] <= 1 and not any(part.endswith("%") for part in parts):
        raise ValueError(
            "these are ambiguous, since depths are in percent. Write 0,50,100 for the start, middle and end, "
            "or add % signs if you mean the first percent"
        )
    return tuple(numbers)


def share(value: object) -> float:
    """Read a share, such as 0.85, 85 or 85%."""
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise ValueError(f"{value!r} is not a share such as 0.85 or 85%") from None
    return number / 100 if number > 1 or text.endswith("%") else number


def seconds(value: object) -> float:
    """Read a time, such as 90s, 5m, 1.5h or 1h30m. A bare number is in seconds."""
    text = str(value).strip().lower()
    if not re.fullmatch(rf"(?:{_DURATION.pattern})+", text) or re.search(r"[hm]\s*[\d.]+$", text):
        raise ValueError(f"{value!r} is not a time such as 90s, 5m or 2h")
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION.findall(text))


def assignments(value: object, form: str) -> dict[str, str]:
    """Read NAME=TEXT, once or in a list. `form` shows the user how to write one."""
    assigned = {}
    for pair in [value] if isinstance(value, str) else entries(value):
        name, equals, text = str(pair).partition("=")
        if not (name and equals):
            raise ValueError(f"write each one as {form}")
        assigned[name] = text
    return assigned


def parameters(value: object) -> dict[str, Any]:
    """Read KEY=JSON pairs, or a table of them."""
    if isinstance(value, dict):
        parsed = value
    else:
        texts = assignments(value, "KEY=JSON, such as top_p=0.9")
        parsed = {name: _json_or_text(text) for name, text in texts.items()}
    for name, setting in parsed.items():
        if _SECRET_NAME.search(str(name)):
            raise ValueError(f"{name} would be written to the run folder. Give a key through --api-key-env or --header")
        if name in _OWN_PARAMETERS:
            raise ValueError(f"ucurve sets {name} itself. See --model, --system, --stream and --max-output-tokens")
        try:
            json.dumps(setting)
        except TypeError:
            raise ValueError(f"{name} holds a value that JSON cannot carry, such as a date. Put it in quotes") from None
    return parsed


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def headers(value: object) -> dict[str, str]:
    """Read, for each header's name, the environment variable that holds its value."""
    parsed = value if isinstance(value, dict) else assignments(value, "NAME=VARIABLE, such as X-Api-Key=MY_KEY")
    for name, source in parsed.items():
        if not re.fullmatch(r"[\w-]+", str(name), re.ASCII):
            raise ValueError("a header's name has only letters, digits and hyphens")
        variable(str(source))
    return parsed


def variable(name: str) -> str:
    """Read the name of an environment variable."""
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name):
        raise ValueError("give the name of an environment variable, not the key itself")
    return name


def address(value: str) -> str:
    """Read a server's address, which must hold no secret."""
    value = value.strip()
    if not value.isprintable() or " " in value:
        raise ValueError("the address holds a space or a control character")
    parts = urlsplit(value)
    if parts.username or parts.password or parts.query:
        raise ValueError("an address with a password or a query would be written to the run folder. Use --api-key-env")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("give a full address, such as http://localhost:8000/v1")
    return value.rstrip("/")


def path(value: Path) -> Path:
    """Read a path, with ~ for the home folder."""
    try:
        return value.expanduser()
    except RuntimeError:
        home = value.parts[0]
        raise ValueError(f"{home} is nobody's home folder. For a name that starts with ~, write ./~") from None


def encoding(name: str) -> str:
    """Read an encoding's name, and give its standard form."""
    try:
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise ValueError(f"{name!r} is unknown. Use a name such as utf-8, cp1250 or shift_jis") from None


def text(value: str) -> str:
    """Read a text that is not empty."""
    if not value.strip():
        raise ValueError("it is empty")
    value.encode()  # This refuses half of a surrogate pair.
    return value.replace("\r\n", "\n")


def shard(value: object) -> tuple[int, int]:
    """Read I/N."""
    match = re.fullmatch(r"(\d+)/(\d+)", "/".join(map(str, entries(value))))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError("write I/N with I from 1 to N, such as 2/8")
    return int(match[1]), int(match[2])


def _within_limit(length: int) -> int:
    if not 1 <= length <= MAX_LENGTH:
        raise ValueError(f"{length:,} is outside the limits of 1 and {MAX_LENGTH:,} (10M)")
    return length


def _as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _name_or_path(value: object) -> object:
    name = _as_text(value)
    return str(path(Path(name))) if isinstance(name, str) and name.startswith("~") else name


def _joined_names(value: object) -> str:
    return ",".join(dict.fromkeys(map(str, entries(value))))


Size = Annotated[int, BeforeValidator(size)]
Length = Annotated[Size, AfterValidator(_within_limit)]
Lengths = Annotated[tuple[Length, ...], BeforeValidator(sizes), Field(min_length=1)]
Percents = Annotated[tuple[float, ...], BeforeValidator(percents), Field(min_length=1)]
Positions = Annotated[tuple[int, ...], BeforeValidator(sizes), Field(min_length=1)]
Share = Annotated[float, BeforeValidator(share), Field(gt=0, le=1)]
ShareOrZero = Annotated[float, BeforeValidator(share), Field(ge=0, le=1)]
Text = Annotated[str, AfterValidator(text)]
Location = Annotated[Path, BeforeValidator(_as_text), AfterValidator(path)]
NameOrPath = Annotated[str, BeforeValidator(_name_or_path)]
Names = Annotated[str, BeforeValidator(_joined_names)]
Seconds = Annotated[float, BeforeValidator(seconds), Field(gt=0)]
Dollars = Annotated[float, Field(ge=0)]
Price = Annotated[tuple[Dollars, ...], BeforeValidator(entries), Field(min_length=2, max_length=4)]
Address = Annotated[str, AfterValidator(address)]
Parameters = Annotated[dict[str, Any], BeforeValidator(parameters)]
Headers = Annotated[dict[str, str], BeforeValidator(headers)]
Shard = Annotated[tuple[int, int], BeforeValidator(shard)]
Encoding = Annotated[str, AfterValidator(encoding)]
Variable = Annotated[str, AfterValidator(variable)]


def parse(kind: Any, value: object, name: str) -> Any:
    """Read one value, or None, by the rules that a spec would apply to it. `name` is what the user calls it."""
    if value is None:
        return None
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{name}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
