"""The exceptions that kdstore raises."""


class KdstoreError(Exception):
    """Base of every kdstore error."""


class InputError(KdstoreError, ValueError):
    """An argument or an input file is wrong. Nothing was changed."""


class CorruptIndexError(KdstoreError):
    """The file is damaged, or is not an index that this release can read."""


class IndexNotFoundError(KdstoreError, FileNotFoundError):
    """There is no file at the path."""


class IndexExistsError(KdstoreError, FileExistsError):
    """A build would replace a file, and `overwrite` was not given."""


class LockTimeoutError(KdstoreError, TimeoutError):
    """Another writer held the lock for longer than the time-out."""


class StorageError(KdstoreError, OSError):
    """The operating system failed a read or a write. `errno` is that of the failure."""


class ResultTooLargeError(InputError, MemoryError):
    """The answer would not fit in memory."""


class MissingExtraError(KdstoreError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. In kdstore's source folder, run: "
            f'pip install ".[{extra}]"'
        )
