"""Machine code on disk, so that a kernel is compiled once per machine."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import xxhash

from kdstore.native.values import Kind

_DIGEST_BYTES = 16
_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_HELPER_FOLDERS = ("native", "tree")  # whose functions any kernel may call


def entry_name(function: Callable[..., int], kinds: tuple[Kind, ...], target: object) -> str:
    """A file name that changes with anything that could change the machine code."""
    modules = {function.__module__, *_modules(kinds)}
    folders = {os.path.dirname(sys.modules[name].__file__ or "") for name in modules}
    folders |= {os.path.join(_PACKAGE, name) for name in _HELPER_FOLDERS}
    sources = sorted(map(_source_digest, folders))
    key = repr((function.__module__, kinds, target, sources))
    return f"{function.__name__}-{xxhash.xxh3_128_hexdigest(key.encode())}"


def cached(name: str, produce: Callable[[], bytes]) -> bytes:
    """The entry's bytes. If they are missing, one process produces them while the others wait."""
    for folder in _folders():
        if code := _read(os.path.join(folder, name)):
            return code
    from filelock import FileLock

    for folder in _folders():
        path = os.path.join(folder, name)
        with contextlib.ExitStack() as held:
            try:
                os.makedirs(folder, mode=0o700, exist_ok=True)
                held.enter_context(FileLock(path + ".lock"))
            except OSError:
                continue
            if not (code := _read(path)):
                code = produce()
                with contextlib.suppress(OSError), open(path, "wb") as file:
                    file.write(xxhash.xxh3_128_digest(code) + code)
            return code
    return produce()


def _read(path: str) -> bytes | None:
    """An entry, unless it is missing, half written or damaged."""
    try:
        with open(path, "rb") as file:
            digest, code = file.read(_DIGEST_BYTES), file.read()
    except OSError:
        return None
    return code if xxhash.xxh3_128_digest(code) == digest else None


def _folders() -> Iterator[str]:
    """Where entries may be, best first."""
    if chosen := os.environ.get("KDSTORE_CACHE_DIR"):
        yield chosen
        return
    if shared_with_numba := os.environ.get("NUMBA_CACHE_DIR"):
        yield os.path.join(shared_with_numba, "kdstore")
        return
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if os.path.isabs(home):
        yield os.path.join(home, "kdstore")
    import tempfile

    # Entries are run as code, so a folder in a shared place must be this user's alone.
    with contextlib.suppress(OSError):
        temporary = os.path.join(tempfile.gettempdir(), f"kdstore-kernels-{os.getuid()}")
        if not os.access(home, os.W_OK):
            os.makedirs(temporary, mode=0o700, exist_ok=True)
        status = os.lstat(temporary)
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield temporary


def _modules(kind: Any) -> Iterator[str]:
    if isinstance(kind, tuple):
        for part in kind:
            yield from _modules(part)
    elif isinstance(kind, type):
        yield from (base.__module__ for base in kind.__mro__ if base.__module__ != "builtins")


@cache
def _source_digest(folder: str) -> str:
    digest = xxhash.xxh3_128()
    for parent, children, names in os.walk(folder):
        children[:] = sorted(set(children) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(os.path.join(parent, name), "rb") as file:
                digest.update(file.read())
    return digest.hexdigest()
