"""Small stores for testing the storage layer without an index on top."""

import os
import traceback

import numpy as np

from kdstore.storage import ArraySpec, Draft, Version

SPECS = {
    "grid": ArraySpec(np.dtype(np.float64), (2, 4)),
    "flags": ArraySpec(np.dtype(bool)),
    "numbers": ArraySpec(np.dtype(np.int64)),
}


def numbers(count, first=0):
    return np.arange(first, first + count)


def put(draft, key, **arrays):
    with draft.write(key, {"key": key}, {name: len(a) for name, a in arrays.items()}) as writer:
        for name, values in arrays.items():
            writer.append(name, values)


def create(path, count=100, **options):
    with Draft.create(path, SPECS, **options) as draft:
        put(draft, "first", numbers=numbers(count), grid=np.ones((3, 2, 4)))
        return draft.commit()


def amend(version, key, count=10, drop=()):
    with Draft.amend(version) as draft:
        for dropped in drop:
            draft.drop(dropped)
        put(draft, key, numbers=numbers(count))
        return draft.commit()


def keys(path):
    return sorted(Version.open(path).blocks)


def overwrite_bytes(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def flip(path, offset):
    with open(path, "rb") as file:
        file.seek(offset)
        overwrite_bytes(path, offset, bytes([file.read(1)[0] ^ 0x10]))


def in_child(work):
    """Run `work` in a forked process, and return its exit code."""
    if not (child := os.fork()):
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
