"""`make e2e`: the real image, from the real chart, on a real kubelet.

The node is a qemu guest under software emulation. It and the control planes live in a network namespace
of the test's own. The run needs root on Debian 12 for amd64, but no KVM and no container engine.
"""
