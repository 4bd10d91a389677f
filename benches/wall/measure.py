#!/usr/bin/env python3
"""The figures of `record --wall`: accuracy, the recorder's cost with idle threads, and redis's slowdown.

Usage: benches/wall/measure.py SIGRING [accuracy] [idle] [redis]. It needs cc, and redis for the last.
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / "tests/record/programs"
REDIS_ROUNDS = 60
REDIS_REQUESTS = 20_000


def build(name: str, folder: Path) -> str:
    subprocess.run(
        ["cc", "-O2", "-g", "-pthread", PROGRAMS / f"{name}.c", "-o", folder / name], check=True
    )
    return str(folder / name)


def accuracy(sigring: str, folder: Path) -> None:
    program, folded = build("known_waits", folder), folder / "waits.folded"
    for clock in ["perf", "timer"]:
        for phase, longest in [("1", "0.3"), ("2", "10")]:
            record = [sigring, "record", "--wall", "--clock", clock, "-o", str(folded)]
            run = subprocess.run(
                [*record, program, phase, longest], capture_output=True, text=True, check=True
            )
            true = {
                name: float(seconds) for name, seconds in map(str.split, run.stdout.splitlines())
            }
            found: dict[str, float] = defaultdict(float)
            for line in folded.read_text().splitlines()[1:]:
                stack, micros = line.rsplit(" ", 1)
                for name in set(stack.split(";")):
                    found[name] += int(micros) / 1e6
            whole = true.pop("main")
            error, name = max((abs(found[name] - true[name]) / whole, name) for name in true)
            life = found["known_waits"] / whole
            print(
                f"{clock}, longest wait {longest} s: worst {name}, {100 * error:.1f} points; sum {life:.3f}"
            )


def cpu_seconds(pid: int) -> float:
    files = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def idle(sigring: str, folder: Path) -> None:
    program = build("idle_pool", folder)
    for threads in ["1000", "10000"]:
        command = [sigring, "record", "--wall", program, threads, "12000"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as recorder:
            time.sleep(6)
            before = cpu_seconds(recorder.pid)
            time.sleep(5)
            print(
                f"{threads} idle threads: {(cpu_seconds(recorder.pid) - before) / 5:.2%} of a core"
            )


def redis(sigring: str, folder: Path) -> None:
    ways = {"alone": [], "record": [sigring, "record"], "wall": [sigring, "record", "--wall"]}
    servers = [
        subprocess.Popen(
            [
                *prefix,
                "redis-server",
                "--port",
                "0",
                "--unixsocket",
                str(folder / way),
                "--save",
                "",
            ],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for way, prefix in ways.items()
    ]
    times: dict[str, list[float]] = defaultdict(list)
    try:
        time.sleep(1)
        for _ in range(REDIS_ROUNDS):
            for way in random.sample(list(ways), len(ways)):
                load = ["redis-benchmark", "-s", str(folder / way), "-t", "set,get", "--csv"]
                text = subprocess.check_output([*load, "-n", str(REDIS_REQUESTS)], text=True)
                rates = [float(row.split(",")[1].strip('"')) for row in text.splitlines()[1:]]
                times[way].append(sum(1 / rate for rate in rates))
    finally:
        for server in servers:
            server.terminate()
            server.wait()
    for way, base in [("record", "alone"), ("wall", "alone"), ("wall", "record")]:
        ratios = [a / b - 1 for a, b in zip(times[way], times[base], strict=True)]
        error = statistics.stdev(ratios) / len(ratios) ** 0.5
        print(f"redis, {way} against {base}: {statistics.median(ratios):+.1%} ± {error:.1%}")


def main() -> None:
    parts = {"accuracy": accuracy, "idle": idle, "redis": redis}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[2:] or parts:
            parts[name](sys.argv[1], Path(folder))


if __name__ == "__main__":
    main()
