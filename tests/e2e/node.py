"""The node: its disk, and the emulator that boots it."""

import shutil
from pathlib import Path

from syncer.sandbox import binaries
from syncer.sandbox.process import Process
from tests.deploy.debian import run, unpack
from tests.e2e.network import HOST, NODE, TAP

_PACKAGES = (
    *("busybox-static", "containerd", "containernetworking-plugins", "iptables"),
    *("kmod", "linux-image-cloud-amd64", "mount"),
)
# Unpacking images is most of a boot under emulation, so the guest's containerd does it here, before the boot.
_IMPORT = """
    set -e
    mount -t proc proc /proc
    mount -t tmpfs tmpfs /dev && mknod /dev/null c 1 3
    echo 'version = 2\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]' > /tmp/import.toml
    containerd --config=/tmp/import.toml &
    for archive in /tmp/*.tar; do ctr --connect-timeout=2m --namespace=k8s.io images import "$archive"; done
    kill $! && wait $!
"""


class Node:
    """Making one fetches its programs, so do that before leaving the machine's network."""

    def __init__(self, folder):
        self.folder, self.root = folder, folder / "root"
        self._packages, self._emulator = unpack(*_PACKAGES), unpack("qemu-system-x86")
        self._kubernetes = binaries.kubernetes()
        self.busybox = self._packages / "bin/busybox"

    def install(self, images):
        """Lay out the root filesystem, with these image archives imported."""
        self.folder.mkdir()
        run("cp", "--archive", self._packages, self.root)
        shutil.copytree(Path(__file__).with_name("guest"), self.root / "node")
        for name in ("proc", "dev", "tmp", "usr/local/bin"):
            (self.root / name).mkdir(parents=True, exist_ok=True)
        programs = self.root / "usr/local/bin"
        for name in ("kubelet", "kube-proxy"):
            shutil.copy(self._kubernetes / name, programs)
        for name in ("iptables", "iptables-save", "iptables-restore"):
            (programs / name).symlink_to("/usr/sbin/xtables-nft-multi")
        [modules] = (self.root / "lib/modules").iterdir()
        run("chroot", self.root, "/sbin/depmod", modules.name)
        for image in images:
            shutil.copy(image, self.root / "tmp")
        private = ("unshare", "--mount", "--net", "--pid", "--kill-child", f"--root={self.root}")
        run(*private, "/bin/busybox", "sh", "-c", _IMPORT, env={"PATH": "/usr/bin:/bin"})
        shutil.rmtree(self.root / "tmp")

    def boot(self, kubeconfig):
        (self.root / "node/kubeconfig").write_text(kubeconfig)
        disk, emulator = self.folder / "disk", self._emulator
        run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", self.root, disk, "8G")
        [kernel] = self.root.glob("boot/vmlinuz-*")
        # This kernel has NVMe built in, so it needs no initrd.
        options = "root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet mitigations=off panic=-1 init=/node/init"
        libraries = [emulator / name / "x86_64-linux-gnu" for name in ("lib", "usr/lib")]
        command = [
            *("nice", "-n", "5", libraries[0] / "ld-linux-x86-64.so.2"),
            *("--library-path", ":".join(map(str, libraries)), emulator / "usr/bin/qemu-system-x86_64"),
            *("-L", emulator / "usr/share/qemu", "-L", emulator / "usr/share/seabios"),
            *("-accel", "tcg", "-cpu", "qemu64,+rdrand", "-smp", "2", "-m", "2560"),
            *("-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-serial", "stdio"),
            *("-kernel", kernel, "-append", f"{options} NODE={NODE} HOST={HOST}"),
            *("-drive", f"id=disk,if=none,format=raw,cache=unsafe,file={disk}"),
            *("-device", "nvme,drive=disk,serial=disk"),
            *("-netdev", f"tap,id=link,ifname={TAP},script=no,downscript=no"),
            *("-device", "virtio-net-pci,netdev=link,romfile="),
        ]
        environment = {"PATH": "/usr/bin:/bin", "QEMU_MODULE_DIR": f"{libraries[1]}/qemu"}
        return Process(command, self.folder / "node.log", environment)
