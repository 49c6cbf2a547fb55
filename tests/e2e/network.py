"""A network that holds only the test and its node."""

import ctypes
import os

from tests.deploy.debian import run

HOST, NODE, TAP = "10.1.0.1", "10.1.0.2", "node"
PODS, SERVICES, KUBERNETES_SERVICE = "10.244.0.0/24", "10.0.0.0/24", "10.0.0.1"
_CLONE_NEWNS, _CLONE_NEWNET = 0x20000, 0x40000000


def isolate(hosts):
    """Move this process, for good, into network and mount namespaces of its own, with `hosts` for DNS."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNS | _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "unshare")
    run("mount", "--make-rprivate", "/")
    hosts.write_text("127.0.0.1 localhost\n")
    run("mount", "--bind", hosts, "/etc/hosts")
    commands = f"""
        link set lo up
        tuntap add {TAP} mode tap
        address add {HOST}/24 dev {TAP}
        link set {TAP} up
        route add {PODS} via {NODE}
        route add {SERVICES} via {NODE}
    """
    run("ip", "-batch", "-", input=commands)
