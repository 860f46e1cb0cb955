"""Files as most users' containers have them: on overlayfs, over a filesystem with small folios."""
from __future__ import annotations

import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import borrow  # type: ignore
import disks  # type: ignore
import page_cache

NAME = "overlayfs, small folios"


def top_of(path: Path) -> Path:
    """/usr, or the conda environment that holds it."""
    return next((each for each in path.parents if (each / "conda-meta").is_dir()), Path("/usr"))


@contextlib.contextmanager
def in_container(scratch: Path, files: Iterable[Path]) -> Iterator[None]:
    """The large `files` come from a layer on ext4, whose data=journal has no large folios."""
    large = [path for path in files if path.is_file() and page_cache.is_large(path)
             and top_of(path) in path.parents]
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
        subprocess.run(["mkfs.ext4", "-q", work / "disk", "4G"], check=True,
                       stdout=subprocess.DEVNULL)
        stack.enter_context(disks.mounted(work / "disk", work / "layer", "data=journal"))
        for path in large:
            copy = work / "layer" / path.relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)
        subprocess.run(["sync", "--file-system", work / "layer"], check=True)
        for top in {*map(top_of, large)}:
            stack.enter_context(borrow.mounted("overlay", top, f"lowerdir={work}/layer{top}:{top}"))
        yield
