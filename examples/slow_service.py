"""A service that is slow and not busy: its workers call a slow backend while they hold a lock."""

import threading
import time

cache_lock = threading.Lock()


def call_backend() -> None:
    time.sleep(0.05)


def handle_request() -> None:
    with cache_lock:
        call_backend()


def worker() -> None:
    for _ in range(10):
        handle_request()


if __name__ == "__main__":
    for _ in range(3):
        threading.Thread(target=worker).start()
    worker()
