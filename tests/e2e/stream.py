"""Requests that go on while something else happens."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.support.cluster import Cluster


class Answer(NamedTuple):
    refused: bool
    seconds: float
    at: str


@contextlib.contextmanager
def stream(cluster, is_refused):
    """Calls is_refused(cluster) four times a second, on a connection of its own. Yields the answers."""
    answers, ended = [], threading.Event()

    def ask():
        with contextlib.closing(Cluster(cluster.plane)) as own:
            while not ended.wait(0.25):
                began = time.monotonic()
                answers.append(Answer(is_refused(own), time.monotonic() - began, time.strftime("%X")))

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        try:
            yield answers
        finally:
            ended.set()
        asking.result()
