"""Profiles pandas_job.py with sigring and with py-spy: the top functions, and the slowdown.

Usage: python3 versus_py_spy.py SIGRING functions|slowdown. It needs pandas, and py-spy on PATH.
"""

import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

SLOWDOWN_ROUNDS = 3
FUNCTION_ROUNDS = 5
JOB = [sys.executable, str(Path(__file__).with_name("pandas_job.py"))]


def seconds(profiler: list[str]) -> float:
    """The time of the job's work, by its own clock."""
    # py-spy can fail as it waits for the job, after it has saved the profile.
    printed = subprocess.run([*profiler, *JOB], capture_output=True, text=True, check=False).stdout
    return next(float(line) for line in printed.splitlines() if line[:1].isdigit())


def weights(folded: Path) -> Counter[str]:
    """The weight of each innermost Python function under `analyse`, named as py-spy names it."""
    found: Counter[str] = Counter()
    for line in folded.read_text().splitlines():
        stack, _, weight = line.rpartition(" ")
        if ";analyse (" in stack:
            frame = [it for it in stack.split(";") if it.endswith((".py)", ">)"))][-1]
            function, _, file = frame.partition(" (")
            found[f"{function.rpartition('.')[2]} ({Path(file).name}"] += int(weight)
    return found


def compare_slowdowns(ours: list[str], theirs: list[str]) -> None:
    profilers = {
        "`sigring record` at 100 Hz": [*ours, "100", "--"],
        "`sigring record` at 997 Hz": [*ours, "997", "--"],
        "`py-spy record --native` at 100 Hz": [*theirs, "100", "--native", "--"],
    }
    slowdowns: dict[str, list[float]] = {name: [] for name in profilers}
    for _ in range(SLOWDOWN_ROUNDS):
        alone = seconds([])
        for name, profiler in profilers.items():
            slowdowns[name].append(100 * (seconds(profiler) / alone - 1))
    print("| Profiler | Slowdown | Range |\n|---|--:|--:|")
    for name, each in slowdowns.items():
        print(f"| {name} | {statistics.median(each):.0f}% | {min(each):.0f} to {max(each):.0f} |")


def compare_functions(profilers: list[list[str]], folded: Path) -> None:
    totals: list[Counter[str]] = [Counter(), Counter()]
    for _ in range(FUNCTION_ROUNDS):
        for total, profiler in zip(totals, profilers, strict=True):
            seconds([*profiler, "250", "--"])
            total.update(weights(folded))
    print("| Function | sigring | py-spy |\n|---|--:|--:|")
    for function in dict.fromkeys(name for it in totals for name, _ in it.most_common(10)):
        shares = [f"{100 * it[function] / it.total():.1f}%" for it in totals]
        print(f"| `{function}` | {' | '.join(shares)} |")


def main(sigring: str, table: str, folded: Path) -> None:
    ours = [sigring, "record", "-o", str(folded), "--hz"]
    theirs = ["py-spy", "record", "--format", "raw", "--nolineno", "-o", str(folded), "--rate"]
    if table == "slowdown":
        compare_slowdowns(ours, theirs)
    else:
        compare_functions([ours, theirs], folded)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], Path(folder, "job.folded"))
