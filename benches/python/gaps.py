"""Prints the median nanoseconds for which an interrupt stops a thread under 30 Python frames."""
# ruff: noqa: S102

import statistics
import time
from typing import Any

FRAMES = 30
GAPS = 1000
MIN_GAP = 1500


def median_gap() -> int:
    gaps: list[int] = []
    before = time.perf_counter_ns()
    while len(gaps) < GAPS:
        now = time.perf_counter_ns()
        if now - before >= MIN_GAP:
            gaps.append(now - before)
        before = now
    return statistics.median_low(gaps)


# Each level is a function of its own, in a file of its own, and calls from its tenth line.
levels: dict[str, Any] = {"handle_level_0": median_gap}
for level in range(1, FRAMES - 1):
    body = "    count = len(levels) + 1\n" * 8 + f"    return handle_level_{level - 1}()"
    file = f"/usr/lib/python3/dist-packages/application/level_{level}.py"
    exec(compile(f"def handle_level_{level}(levels=()):\n{body}", file, "exec"), levels)
print(levels[f"handle_level_{FRAMES - 2}"](), 0)
