"""The types that options have. Each reads its value as people type it."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from harness.core.errors import InputError
from harness.spec import parsing

MAX_LENGTH = 10_000_000


def _within_limit(length: int) -> int:
    if not 1 <= length <= MAX_LENGTH:
        raise ValueError(f"{length:,} is outside the limits of 1 and {MAX_LENGTH:,} (10M)")
    return length


def _as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _name_or_path(value: object) -> object:
    name = _as_text(value)
    return str(parsing.path(Path(name))) if isinstance(name, str) and name.startswith("~") else name


def _joined_names(value: object) -> str:
    return ",".join(dict.fromkeys(map(str, parsing.entries(value))))


Size = Annotated[int, BeforeValidator(parsing.size)]
Length = Annotated[Size, AfterValidator(_within_limit)]
Lengths = Annotated[tuple[Length, ...], BeforeValidator(parsing.sizes), Field(min_length=1)]
Percents = Annotated[tuple[float, ...], BeforeValidator(parsing.percents), Field(min_length=1)]
Positions = Annotated[tuple[int, ...], BeforeValidator(parsing.sizes), Field(min_length=1)]
Share = Annotated[float, BeforeValidator(parsing.share), Field(gt=0, le=1)]
ShareOrZero = Annotated[float, BeforeValidator(parsing.share), Field(ge=0, le=1)]
Text = Annotated[str, AfterValidator(parsing.text)]
Location = Annotated[Path, BeforeValidator(_as_text), AfterValidator(parsing.path)]
NameOrPath = Annotated[str, BeforeValidator(_name_or_path)]
Names = Annotated[str, BeforeValidator(_joined_names)]
Dollars = Annotated[float, Field(ge=0)]
Price = Annotated[tuple[Dollars, ...], BeforeValidator(parsing.entries), Field(min_length=2, max_length=4)]
Address = Annotated[str, AfterValidator(parsing.address)]
Parameters = Annotated[dict[str, Any], BeforeValidator(parsing.parameters)]
Headers = Annotated[dict[str, str], BeforeValidator(parsing.headers)]
Shard = Annotated[tuple[int, int], BeforeValidator(parsing.shard)]
Encoding = Annotated[str, AfterValidator(parsing.encoding)]
Variable = Annotated[str, AfterValidator(parsing.variable)]


def parse(kind: Any, value: object, name: str) -> Any:
    """One value, or None, by the rules that a spec would apply to it. `name` is what the user calls it."""
    if value is None:
        return None
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{name}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
