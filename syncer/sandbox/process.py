"""Child processes that never outlive this one."""

import ctypes
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from syncer.sandbox.binaries import SandboxError

_PR_SET_PDEATHSIG = 1
_handed_out: set[int] = set()


def free_port() -> int:
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port: int = probe.getsockname()[1]
            # A connection in TIME_WAIT keeps the kernel from giving the port to anyone else for a
            # minute, while a server that asks for it by number (with SO_REUSEADDR) still gets it.
            with socket.create_connection(("127.0.0.1", port)):
                probe.accept()[0].close()
        if port not in _handed_out:
            _handed_out.add(port)
            return port


class Process:
    """Start it from the main thread: Linux ends it with the thread that started it."""

    def __init__(self, command: Sequence[object], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.log = log
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
        with log.open("ab") as output:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,  # Ctrl-C reaches only us, and we stop the children in order
                preexec_fn=(lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)) if prctl else None,
            )

    def wait_until(self, ready: Callable[[], object], seconds: float = 180) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            if self.popen.poll() is not None or time.monotonic() > deadline:
                ending = self.log.read_text(errors="replace")[-2000:]
                raise SandboxError(f"{self.log.stem} did not become ready. Its log ends:\n{ending}")
            time.sleep(0.1)

    def stop(self, how: signal.Signals = signal.SIGKILL) -> int:
        """Signal it, wait for it, and return its exit code."""
        self.popen.send_signal(how)
        try:
            return self.popen.wait(timeout=20)
        except subprocess.TimeoutExpired:
            self.popen.kill()
            return self.popen.wait()
