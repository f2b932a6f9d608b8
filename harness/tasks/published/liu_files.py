"""The files of Liu et al.'s repository: in the user's clone, or fetched into a cache."""

import gzip
import hashlib
import json
import os
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

from harness.core.errors import InputError, MeasurementError
from harness.inputs.downloads import cache_path
from haystacks.text import check_size, read_text, reading

COMMIT = "29b8a6d042ce29abccee3db1a73171a107d7e6af"
ADDRESS = f"https://raw.githubusercontent.com/nelson-liu/lost-in-the-middle/{COMMIT}"


@cache
def checksums() -> dict[str, str]:
    """Give the hash of each of the authors' files, by its name."""
    return dict(json.loads((files("harness") / "data/liu-checksums.json").read_bytes()))


def _blob_hash(data: bytes) -> str:
    """As git computes it."""
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


class LiuFiles:
    """The reader of the authors' files, which notes the hash of each one that it reads."""

    def __init__(self, clone: Path | None, address: str | None, digests: dict[str, str]) -> None:
        self._clone = clone
        self._address = address or ADDRESS
        self._digests = digests

    @property
    def altered(self) -> list[str]:
        """The files read so far that are not the authors' own."""
        return [name for name, digest in self._digests.items() if digest != checksums().get(name)]

    def template(self, name: str) -> str:
        name = f"src/lost_in_the_middle/prompts/{name}.prompt"
        text = read_text(self._path(name))
        self._digests[name] = _blob_hash(text.encode())  # After decoding, since git on Windows changes line ends.
        return text.rstrip("\n")

    def examples(self, name: str, limit: int | None) -> Iterator[Any]:
        path = self._path(name)
        check_size([path])
        with reading(path), gzip.open(path) as lines:
            self._digests[name] = _blob_hash(path.read_bytes())
            yield from map(json.loads, islice(filter(bytes.strip, lines), limit))

    def _path(self, name: str) -> Path:
        if not ((self._clone / name).is_file() if self._clone else name in checksums()):
            where = self._clone or "Liu et al.'s repository"
            raise InputError(f"{where} has no {name}. Check --data, and the number of documents or pairs.")
        if self._clone:
            return self._clone / name
        path = cache_path("liu", COMMIT, name)
        if not path.exists() or _blob_hash(path.read_bytes()) != checksums()[name]:
            data = _download(f"{self._address}/{name}")
            if _blob_hash(data) != checksums()[name]:
                raise MeasurementError(f"{self._address}/{name} does not have the published checksum. Use --data DIR.")
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(f".{os.getpid()}.part")
            partial.write_bytes(data)
            partial.replace(path)
        return path


def _download(url: str) -> bytes:
    import httpx2
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    bar = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True))
    data = bytearray()
    try:
        with bar, httpx2.stream("GET", url, follow_redirects=True, timeout=60) as response:
            response.raise_for_status()
            job = bar.add_task(url.rpartition("/")[2], total=int(response.headers.get("content-length", 0)) or None)
            for chunk in response.iter_bytes():
                data += chunk
                bar.update(job, completed=response.num_bytes_downloaded)
    except httpx2.HTTPError as error:
        cause = str(error).partition("\n")[0]
        advice = "Clone nelson-liu/lost-in-the-middle, and give its folder as --data."
        raise MeasurementError(f"Cannot download {url}: {cause}\n{advice}") from error
    return bytes(data)
