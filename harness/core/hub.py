"""Fetching a model's files from the Hugging Face hub."""

from pathlib import Path

from harness.core.errors import InputError, MeasurementError


def model_folder(name: str, patterns: list[str]) -> Path:
    """`name` itself if it is a folder, else a cached copy of the repository's top-level files that match."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if name.startswith((".", "/", "~")):
        raise InputError(f"There is no folder {name}. Give a model's folder, or a repository such as OWNER/NAME.")

    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"]))
    except Exception as error:  # The hub's errors have no common base.
        cause = str(error).strip().partition("\n")[0]
        raise MeasurementError(
            f"Cannot download {name} from Hugging Face: {cause}\n"
            "Check the name, the network and (for a gated model) HF_TOKEN, or give a folder."
        ) from error
