"""The addresses in the chart and the image serve whichever IP families the kernel has."""

import json
import socket
import sys

import pytest

from syncer.sandbox.process import Process, free_port
from tests.deploy.chart import render
from tests.deploy.test_image import STEPS
from tests.support.daemon import common_flags, sealed_environment

# The command, on a kernel that lacks the address families in its first argument.
WITHOUT_FAMILIES = """
import errno, socket, sys

missing = [socket.AddressFamily[name] for name in sys.argv.pop(1).split()]

class Socket(socket.socket):
    def __init__(self, family=-1, *args, **kwargs):
        if family in missing:
            raise OSError(errno.EAFNOSUPPORT, "Address family not supported by protocol")
        super().__init__(family, *args, **kwargs)

socket.socket = Socket
from syncer.cli import main
main()
"""


def accepts(host, port):
    try:
        socket.create_connection((host, port)).close()
    except OSError:
        return False
    return True


def loopback_addresses():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return {"127.0.0.1"}
    return {"127.0.0.1", "::1"}


@pytest.mark.parametrize("missing", ["", "AF_INET6"])
def test_every_family_is_served(missing, sup, tmp_path):
    [container] = render("Deployment")["class-syncer"]["spec"]["template"]["spec"]["containers"]
    given = dict(word.split("=") for word in container["args"] if "-bind-address=" in word)
    assert f"--metrics-bind-address={given['--metrics-bind-address']}" in json.loads(dict(STEPS)["CMD"])
    ports = {flag: free_port() for flag in given}
    flags = [f"{flag}={address.rpartition(':')[0]}:{ports[flag]}" for flag, address in given.items()]
    flags += [*common_flags(tmp_path, sup.config(), {}), "--webhook-url=https://127.0.0.1"]
    command = [sys.executable, "-c", WITHOUT_FAMILIES, missing, "run", *flags]
    daemon = Process(command, tmp_path / "syncer.log", sealed_environment(tmp_path))
    hosts = {"127.0.0.1"} if missing else loopback_addresses()
    try:
        daemon.wait_until(lambda: all(accepts(host, port) for host in hosts for port in ports.values()), 45)
        assert accepts("::1", ports["--metrics-bind-address"]) == ("::1" in hosts)
    finally:
        daemon.stop()
