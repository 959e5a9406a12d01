"""Record the calls that pass through the file-system seam, and rebuild what a power cut leaves.

The model promises only what POSIX does. A file's writes are safe once that file is synced, and a
change of name once the folder is. Any of the others may be lost, cut up, or done out of order.
"""

import os
import random
from itertools import combinations
from typing import NamedTuple

from kdstore.storage import disk

CALLS = ("create", "write", "truncate", "sync", "rename", "link", "remove", "sync_folder")
SECTOR = 512


class Event(NamedTuple):
    call: str
    file: int | None = None
    offset: int = 0
    data: bytes = b""


class Recording:
    """The history of one path. Files are numbered as they appear; the one there at first is 0."""

    def __init__(self, path, monkeypatch):
        self.events = []
        self._path = os.path.realpath(path)
        self._initial = path.read_bytes() if path.exists() else None
        self._numbers = {path.stat().st_ino: 0} if path.exists() else {}
        for call in CALLS:
            monkeypatch.setattr(disk, call, self._recorded(call, getattr(disk, call)))

    def _recorded(self, call, real):
        def recorded(*arguments, **options):
            result = real(*arguments, **options)
            self._note(call, arguments, result)
            return result

        return recorded

    def _note(self, call, arguments, result):
        if call == "create":
            self._numbers[os.fstat(result).st_ino] = len(self.events) + 1
            self.events.append(Event(call))
        elif call == "write":
            descriptor, data, offset = arguments
            self.events.append(Event(call, self._number(descriptor), offset, bytes(data)))
        elif call in ("truncate", "sync"):
            self.events.append(Event(call, self._number(arguments[0]), *arguments[1:]))
        elif call in ("rename", "link"):
            assert arguments[1] == self._path
            self.events.append(Event("publish", self._number(self._path)))
        else:
            assert arguments[0] != self._path
            self.events.append(Event(call))

    def _number(self, descriptor_or_path):
        return self._numbers[os.stat(descriptor_or_path).st_ino]

    def images(self, count):
        """What the path may hold after a cut that follows `count` events. None is no file."""
        events = self.events[:count]
        safe, unsafe = _split(events, "sync_folder", ["publish"])
        initial = None if self._initial is None else 0
        for file in [safe[-1].file if safe else initial, *(event.file for event in unsafe)]:
            if file is None:
                yield None
                continue
            own = [event for event in events if event.file == file]
            synced, pending = _split(own, "sync", ["write", "truncate"])
            durable = _applied(self._initial if file == 0 else b"", synced)
            for survivors in _fates(pending, random.Random(count)):
                yield _applied(durable, survivors)


def _split(events, barrier, calls):
    """The events of these kinds before the last barrier, and those after it."""
    last = max((at for at, event in enumerate(events) if event.call == barrier), default=0)
    return [[e for e in part if e.call in calls] for part in (events[:last], events[last:])]


def _fates(pending, rng):
    """Ways in which unsynced writes may reach the disk."""
    yield pending
    yield []
    yield from combinations(pending, max(len(pending) - 1, 0))
    yield from ([event] for event in pending[-2:])
    yield [_first_half(event) for event in pending]
    yield pending[:-2] + [_first_half(event) for event in pending[-2:]]
    sectors = [piece for event in pending for piece in _sectors(event)]
    for share in (0.5, 0.95):
        yield rng.sample(sectors, int(len(sectors) * share))


def _first_half(event):
    return event._replace(data=event.data[: len(event.data) // 2])


def _sectors(event):
    if event.call != "write":
        return [event]
    return [
        event._replace(offset=event.offset + max(at, 0), data=event.data[max(at, 0) : at + SECTOR])
        for at in range(-(event.offset % SECTOR), len(event.data), SECTOR)
    ]


def _applied(content, events):
    image = bytearray(content)
    for event in events:
        stop = event.offset + len(event.data)
        image.extend(bytes(max(stop - len(image), 0)))
        if event.call == "truncate":
            del image[stop:]
        else:
            image[event.offset : stop] = event.data
    return bytes(image)
