"""How every suite times its rows and prints them."""

import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Work = Callable[[], Any]

_HOPELESS = 1.6  # a peer this much slower than the best one is not run again
_LONG_SECONDS = 4.0


@dataclass
class Bench:
    folder: Path  # for the suite's files; it is removed afterwards
    data: Path | None
    only: str
    quick: bool
    ratios: dict[str, float] = field(default_factory=dict)

    def wants(self, *names: str) -> bool:
        """Whether any of these rows is to run. Ask before preparing them."""
        return any(re.search(self.only, name) for name in names)

    def find(self, pattern: str) -> list[Path]:
        """The real files whose names match, at any depth."""
        return sorted(self.data.rglob(pattern)) if self.data else []

    def race(
        self,
        name: str,
        ours: Work,
        peers: Mapping[str, Work],
        agree: Callable[[Any, Any], None] | None = None,
        per: int = 1,
    ) -> None:
        """Run each in turn for some rounds, and compare kdstore's best time with the best peer's.

        `agree(our_result, peer_result)` raises on a difference. Times are shown divided by `per`.
        """
        if not self.wants(name):
            return
        expected, best = ours(), {}
        for peer, work in peers.items():
            best[peer], result = timed(work)
            if agree:
                agree(expected, result)
        expected = result = None
        our_best = timed(ours)[0]
        is_long = min(best.values()) > _LONG_SECONDS
        for _ in range(1 if self.quick or is_long else 3):
            for peer in [peer for peer in best if best[peer] < _HOPELESS * min(best.values())]:
                best[peer] = min(best[peer], timed(peers[peer])[0])
            our_best = min(our_best, timed(ours)[0])
        peer = min(best, key=best.__getitem__)
        ratio = self.ratios[name] = best[peer] / our_best
        times = f"{readable(our_best / per):>9}  {readable(best[peer] / per):>9}"
        print(f"{name:<58}{ratio:7.2f}×  {times}  {peer}", flush=True)

    def figure(self, name: str, value: str) -> None:
        """Print a measurement that has no peer."""
        print(f"{name:<58}{value}", flush=True)

    def summarise(self, suite: str) -> None:
        if len(self.ratios) > 1:
            worst = min(self.ratios, key=self.ratios.__getitem__)
            print(
                f"{suite}: geometric mean {statistics.geometric_mean(self.ratios.values()):.2f}× "
                f"of {len(self.ratios)} rows; worst {self.ratios[worst]:.2f}× ({worst})"
            )


def timed(work: Work) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def readable(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"
