"""Spends a little time in each kind of Python stack. The arguments name the phases to run."""
# ruff: noqa: S102

import asyncio
import ctypes
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator

SECONDS = 0.06
# ctypes drops the GIL for each call.
LIBRARY = ctypes.CDLL("./libcalls_back.so")


def spin(seconds: float = SECONDS) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(5000):
            pass


def called_back() -> None:
    spin()


def through_c() -> None:
    LIBRARY.call_back(ctypes.CFUNCTYPE(None)(called_back))


def produce() -> Iterator[None]:
    spin()
    yield


def generators() -> None:
    any(item is not None for item in produce())


async def inner_task() -> None:
    await asyncio.sleep(0)
    spin()


async def outer_task() -> None:
    await inner_task()


def coroutines() -> None:
    asyncio.run(outer_task())


def without_gil() -> None:
    LIBRARY.spin_in_c()


def with_gil() -> None:
    spin()


def threads() -> None:
    workers = [threading.Thread(target=work) for work in (without_gil, with_gil)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def in_fork() -> None:
    spin()


def in_spawn() -> None:
    spin()


def pools() -> None:
    for method, work in (("fork", in_fork), ("spawn", in_spawn)):
        with multiprocessing.get_context(method).Pool(1) as pool:
            pool.apply(work)


class Größe:
    def __init__(self) -> None:
        self.計算()

    def 計算(self) -> None:
        spin(SECONDS / 50)


def objects() -> None:
    for _ in range(50):
        Größe()


def descend(depth: int) -> None:
    descend(depth - 1) if depth else spin()


def recursion() -> None:
    descend(100)


def too_deep() -> None:
    sys.setrecursionlimit(2000)
    descend(1100)


def tiny() -> None:
    pass


def short_calls() -> None:
    """Most samples land in the middle of a call or a return."""
    callback = ctypes.CFUNCTYPE(None)(tiny)
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        LIBRARY.call_often(callback)


def run_even(source: str, file: str) -> None:
    exec(compile(source, file, "exec"), {})


def run_odd(source: str, file: str) -> None:
    exec(compile(source, file, "exec"), {})


def compiled() -> None:
    """Code is freed before the next takes its place. Its file says on which line it loops."""
    for turn in range(150):
        name, run = (("made_ev", run_even), ("made_od", run_odd))[turn % 2]
        line = 2 + turn // 2 * 37 % 400
        gap = "\n" * (line - 1)
        loop = "for _ in range(30000): pass"
        run(f"def {name}():{gap} {loop}\n{name}()\ndel {name}", f"<line {line:03}>")


def on_lock(lock: threading.Event) -> None:
    lock.wait()


def sleep_in_callback() -> None:
    time.sleep(0.2)


def waits() -> None:
    lock = threading.Event()
    threading.Thread(target=on_lock, args=[lock]).start()
    time.sleep(0.06)
    LIBRARY.call_back(ctypes.CFUNCTYPE(None)(sleep_in_callback))
    lock.set()


def profile_self() -> None:
    """The in-process sampler, with a thread that has waited since before its start."""
    lock = threading.Event()
    threading.Thread(target=on_lock, args=[lock], daemon=True).start()
    sigring, sampler = ctypes.CDLL("libsigring_std.so"), (ctypes.c_uint64 * 64)()
    assert sigring.sigring_sampler_start_wall(sampler, 997) == 0
    through_c()
    time.sleep(0.2)
    assert sigring.sigring_sampler_stop(sampler, b"self.folded") == 0
    lock.set()


def trampolines() -> None:
    os.remove(f"/tmp/perf-{os.getpid()}.map")


if __name__ == "__main__":
    for phase in sys.argv[1:]:
        globals()[phase]()
