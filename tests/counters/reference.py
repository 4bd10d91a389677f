"""Checks `sigring counters metrics` and `plan` against a separate reading of ROCm's definitions.

Usage: reference.py SIGRING DATA_FOLDER SCRATCH_FOLDER. Python itself evaluates the expressions.
"""

import csv
import json
import math
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

SIGRING, DATA, SCRATCH = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
DEFS = DATA / "counter_defs.yaml"
COUNTERS = yaml.safe_load(DEFS.read_text())["rocprofiler-sdk"]["counters"]
LIMITS = {"SQ": 8, "SPI": 6, "TCA": 4, "TCC": 4, "TCP": 4, "GL2C": 4}  # The others have 2.
CONSTANTS = {"simd_count": 1216, "simd_per_cu": 4, "wave_front_size": 64, "array_count": 32}
CONSTANTS |= {"simd_arrays_per_engine": 1, "num_xcc": 8}
NAME = re.compile(r"[A-Za-z_]\w*")
Definitions = dict[str, dict[str, Any]]
Row = dict[str, list[float]]


def sigring(*arguments: object) -> str:
    command = [SIGRING, "counters", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def definitions(target: str) -> Definitions:
    entries = ((c["name"], entry) for c in COUNTERS for entry in c["definitions"])
    return {name: entry for name, entry in entries if target in entry["architectures"]}


def evaluate(name: str, defs: Definitions, row: Row) -> float:
    """`row` has the instances of each hardware counter."""
    if name in CONSTANTS:
        return CONSTANTS[name]
    if "expression" not in defs[name]:
        return sum(row[name])
    text = re.sub(r"accumulate\((\w+), *HIGH_RES\)", r"\1_ACCUM", defs[name]["expression"])
    text = re.sub(r"accumulate\((\w+), *LOW_RES\)", r"\1_ACCUM_LOW_RES", text)
    reducers: dict[str, Any] = {"sum": sum, "max": max, "min": min, "avr": fmean}
    text = re.sub(r"reduce\((\w+), *(\w+)\)", lambda m: f"{reducers[m[2]](row[m[1]]):f}", text)
    return float(eval(text, {used: evaluate(used, defs, row) for used in NAME.findall(text)}))


def compare(path: Path, target: str, row: Row, names: list[str]) -> int:
    """Returns how many metrics had a value."""
    store, defs = SCRATCH / f"{path.stem}.counters", definitions(target)
    sigring("import", path, "-o", store)
    options = [f"--set={name}={value}" for name, value in CONSTANTS.items()]
    printed = sigring(
        "metrics", store, "--defs", DEFS, "--target", target, "--json", *options, *names
    )
    found, compared = json.loads(printed)["kernels"][0]["metrics"], 0
    for name in names:
        try:
            expected = evaluate(name, defs, row)
        except KeyError:
            continue
        except ZeroDivisionError:
            assert found[name] is None, (name, found[name])
            continue
        assert math.isclose(found[name], expected, rel_tol=1e-6), (name, found[name], expected)
        compared += 1
    return compared


def check_made_up_values(target: str) -> None:
    defs = definitions(target)
    hardware = [name for name in defs if "block" in defs[name] and "ACCUM" not in name]
    hardware += [n + end for n in hardware if "LEVEL" in n for end in ("_ACCUM", "_ACCUM_LOW_RES")]
    row: Row = {name: [random.randint(1, 9999) for _ in range(3)] for name in hardware}
    cells = {f"{name}[{n}]": value for name in row for n, value in enumerate(row[name])}
    path = SCRATCH / f"{target}.csv"
    path.write_text(
        f"Index,KernelName,{','.join(cells)}\n0,k,{','.join(map(str, cells.values()))}\n"
    )
    derived = [name for name in defs if "expression" in defs[name]]
    compared = compare(path, target, row, derived)
    assert compared > 0.95 * len(derived)
    print(f"{target}: {compared} of {len(derived)} metrics agree")


def check_real_values() -> None:
    path, defs = DATA / "compute_long_mi300x_rocpd.csv", definitions("gfx942")
    columns: Row = {}
    with path.open(newline="") as file:
        for line in csv.DictReader(file):
            columns.setdefault(line["Counter_Name"], []).append(float(line["Counter_Value"]))
    row = {name.removesuffix("_sum"): [fmean(values)] for name, values in columns.items()}
    row |= {name: [row[name][0] / 8] * 8 for name in row if name.startswith("GRBM")}
    # The file has no instances of TA or TCP, nor of every counter of TCC.
    unknown = re.compile(r".*_(max|min|avr)|MemUnitStalled")
    names = [n for n in defs if "expression" in defs[n] and not unknown.fullmatch(n)]
    compared = compare(path, "gfx942", row, names)
    assert compared > 100
    print(f"MI300X: {compared} metrics agree")


def forms(name: str, defs: Definitions) -> set[tuple[str, str]]:
    """Each hardware counter that a name needs, and how it is accumulated."""
    entry = defs.get(name, {"expression": ""})
    if "block" in entry:
        return {(name, "")}
    accumulate = re.compile(r"accumulate\((\w+), *(\w+)\)")
    plain = NAME.findall(accumulate.sub("", entry["expression"]))
    return set(accumulate.findall(entry["expression"])).union(*(forms(n, defs) for n in plain))


def registers(name: str, defs: Definitions) -> set[tuple[str, str]]:
    """An accumulated counter takes two."""
    used = forms(name, defs)
    return {(defs[c]["block"], f"{c} {how} {n}") for c, how in used for n in range(1 + bool(how))}


def passes_for(names: list[str], defs: Definitions) -> int:
    blocks = Counter(block for block, _ in set().union(*(registers(n, defs) for n in names)))
    counters = Counter(counter for counter, _ in set().union(*(forms(n, defs) for n in names)))
    for_blocks = (math.ceil(count / LIMITS.get(block, 2)) for block, count in blocks.items())
    return max(*for_blocks, *counters.values())


def check_plan(target: str, names: list[str]) -> int:
    defs = definitions(target)
    printed = sigring("plan", "--defs", DEFS, "--target", target, *names)
    passes = [line.removeprefix("pmc: ").split() for line in printed.splitlines()]
    assert all(passes_for(line, defs) == 1 for line in passes), printed
    assert len(passes) == passes_for(names, defs), (target, len(passes), passes_for(names, defs))
    planned = set().union(*(registers(name, defs) for line in passes for name in line))
    assert planned == set().union(*(registers(name, defs) for name in names))
    return len(passes)


random.seed(1)
check_real_values()
for gpu in ("gfx90a", "gfx942", "gfx1100"):
    check_made_up_values(gpu)
check_plan("gfx942", ["SQ_INST_LEVEL_VMEM", "VmemLatency"])
for gpu in ("gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"):
    every = list(definitions(gpu))
    for size in (5, 20, 50, len(every)):
        check_plan(gpu, [name for name in random.sample(every, size) if "ACCUM" not in name])
lines = [path.read_text().splitlines()[0] for path in (DATA / "workload_mi300x/perfmon").iterdir()]
chosen = sorted({name.split("[")[0] for line in lines for name in line.split()[1:]})
assert (len(lines), check_plan("gfx942", chosen)) == (24, 13)
