"""A set's folder: its catalogue, and one subfolder of shards for each build."""

import contextlib
import glob
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator

from kdstore.dask.catalogue import FILE_NAME, Catalogue
from kdstore.errors import CorruptIndexError, IndexExistsError, IndexNotFoundError, InputError
from kdstore.storage import disk
from kdstore.storage.lock import WriterLock

_BUILD_FOLDERS = "build-" + "[0-9a-f]" * 32


@contextlib.contextmanager
def staging_folder(folder: str, overwrite: bool) -> Iterator[str]:
    """A fresh folder for shards. Afterwards, only the one that the catalogue lists is left."""
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise IndexExistsError(f"{folder} exists, and is not a folder")
    if not os.path.isdir(parent := os.path.dirname(folder)):
        raise IndexNotFoundError(f"There is no folder {parent}")
    with WriterLock(os.path.realpath(folder), timeout=30):
        is_new = not os.path.exists(folder)
        if not overwrite and os.path.exists(os.path.join(folder, FILE_NAME)):
            raise IndexExistsError(
                f"{folder} holds a set. Choose another path, or give overwrite=True."
            )
        staging = os.path.join(folder, f"build-{uuid.uuid4().hex}")
        with disk.reporting("write", folder):
            os.makedirs(staging)
            disk.sync_folder(parent)
        try:
            yield staging
        finally:
            _remove_unlisted(folder, staging)
            if is_new and not os.listdir(folder):
                os.rmdir(folder)


def keep_only(staging: str, files: Iterable[str]) -> None:
    """Remove what retried tasks left, and make sure that the workers wrote where we look."""
    wanted, present = set(map(os.path.basename, files)), set(os.listdir(staging))
    if not wanted <= present:
        raise InputError(f"the workers do not share {os.path.dirname(staging)} with this process")
    for name in present - wanted:
        with contextlib.suppress(FileNotFoundError):
            os.remove(os.path.join(staging, name))
    disk.sync_folder(os.path.dirname(staging))


def _remove_unlisted(folder: str, staging: str) -> None:
    unlisted = set(glob.glob(os.path.join(glob.escape(folder), _BUILD_FOLDERS)))
    try:
        unlisted.discard(os.path.dirname(Catalogue.read(folder).path(0)))
    except FileNotFoundError:
        pass
    except CorruptIndexError:
        unlisted = {staging}  # the others may be all that is left of a damaged set
    for stale in unlisted:
        # Tasks of a failed build may still be running. Under a new name, they can add no files.
        doomed = os.path.join(folder, f"build-{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            os.rename(stale, doomed)
        shutil.rmtree(doomed, ignore_errors=True)
