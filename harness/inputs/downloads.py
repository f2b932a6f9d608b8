"""Files from the Hugging Face hub, and ucurve's own cache. A model's name is a folder if that holds a model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.core.errors import InputError, MeasurementError, log

_SIGNS_OF_A_MODEL = ("config.json", "tokenizer*", "*.safetensors", "*.bin", "*.gguf", "*.pt", "*.pth")


def cache_path(*parts: str) -> Path:
    """Give a path in ucurve's own cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ucurve", *parts)


def model_file(name: str, file: str) -> Path:
    """Give one of a model's files. One from the hub lies in a folder that is named after its commit."""
    if folder := own_folder(name):
        return folder / file

    from huggingface_hub import hf_hub_download

    with _downloading(name):
        return Path(hf_hub_download(name, file))


def model_folder(name: str, patterns: list[str]) -> Path:
    """Give a model's folder. From the hub, only the top-level files that match are fetched."""
    if folder := own_folder(name):
        return folder

    from huggingface_hub import snapshot_download

    # A mirror may name a newer commit than it holds, so take the one that its files come from.
    commit = model_file(name, "config.json").parent.name
    with _downloading(name):
        return Path(snapshot_download(name, revision=commit, allow_patterns=patterns, ignore_patterns=["*/*"]))


def data_files(name: str, revision: str, files: list[str]) -> list[Path]:
    """Give some files of a data set on the hub. Their size is said before any is fetched."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    place: dict[str, Any] = {"repo_type": "dataset", "revision": revision}
    with _downloading(name):
        missing = [file for file in files if not isinstance(try_to_load_from_cache(name, file, **place), str)]
        if missing:
            size = sum(hf_hub_download(name, file, dry_run=True, **place).file_size for file in missing)
            log.warning("Downloading %s MB of %s. To use a copy of your own, give --data.", f"{size / 1e6:,.0f}", name)
        return [Path(hf_hub_download(name, file, **place)) for file in files]


def own_folder(name: str) -> Path | None:
    """Give the folder that a model's name stands for, or None if it names a repository on the hub."""
    folder = Path(name).expanduser()
    is_a_path = name.startswith((".", "/", "~"))
    if is_a_path and not folder.is_dir():
        raise InputError(f"There is no folder {name}. Give a model's folder, or a repository such as OWNER/NAME.")
    # A folder of results is often named after its model's repository.
    holds_a_model = any(file.is_file() for sign in _SIGNS_OF_A_MODEL for file in folder.glob(sign))
    return folder if is_a_path or holds_a_model else None


@contextmanager
def _downloading(name: str) -> Iterator[None]:
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        yield
    except RemoteEntryNotFoundError as error:
        raise InputError(f"{name} lacks a file that is needed: {error.response.url}") from error
    except Exception as error:  # The hub's errors have no common base.
        cause = str(error).strip().partition("\n")[0]
        raise MeasurementError(
            f"Cannot download {name} from Hugging Face: {cause}\n"
            "Check the name, the network and (for a gated model) HF_TOKEN, or give a folder."
        ) from error
