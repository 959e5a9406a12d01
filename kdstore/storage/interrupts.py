"""Keep Ctrl-C out of h5py, which loses an exception in a callback or makes it a SystemError."""

import signal
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_SIGNALS = (signal.SIGINT, signal.SIGALRM)


def uninterrupted(work: Callable[..., T], *arguments: Any) -> T:
    """Call `work`, and only then the handlers of any Ctrl-C or alarm that came meanwhile."""
    if threading.current_thread() is not threading.main_thread():  # No other runs handlers.
        return work(*arguments)
    handlers = {number: each for number in _SIGNALS if callable(each := signal.getsignal(number))}
    arrived: dict[int, Any] = {}
    try:
        for number in handlers:
            signal.signal(number, arrived.__setitem__)
        return work(*arguments)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number, handler in handlers.items():
            if number in arrived:
                handler(number, arrived[number])
