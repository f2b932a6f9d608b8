"""Writing a report's files without overwriting anything that is not an earlier report."""

from collections.abc import Collection, Mapping
from pathlib import Path

from harness.core.errors import InputError
from harness.store import released
from harness.store.folder import REPORT_LISTING, RunFolder


def replace_report(folder: Path, files: Mapping[str, bytes], sources: Collection[Path]) -> None:
    """Files of the earlier report that this one lacks are removed, so that no stale plot is left."""
    earlier = set(RunFolder(folder).report_files())
    read = {source.resolve() for source in sources}
    kept = {name for name in {*files, *earlier} if (folder / name).resolve() in read}
    for name in files.keys() - earlier - kept:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists, and no report of ucurve's wrote it. Move it, or give --out.")
    own = sorted(files.keys() - kept)
    folder.mkdir(parents=True, exist_ok=True)
    for name in earlier - kept - files.keys():
        (folder / name).unlink(missing_ok=True)
    (folder / REPORT_LISTING).write_text("\n".join(sorted({*own, *(earlier & kept)})), "utf-8")
    for name in own:
        (folder / name).write_bytes(files[name])


def replace_simulator(path: Path, page: bytes) -> None:
    if path.exists():
        earlier = path.read_bytes()
        is_a_report = b"drawHeatMap" in earlier  # A report holds the simulator too, and so has its mark.
        if released.REPORT_MARK not in earlier or is_a_report:
            raise InputError(f"{path} exists, and is not the simulator's page. Give another --out.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(page)
