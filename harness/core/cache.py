"""Where ucurve keeps what it can fetch or work out again."""

import os
from pathlib import Path


def cache_path(*parts: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ucurve", *parts)
