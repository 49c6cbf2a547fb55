"""The daemon's speed and cost, each beside its target. Linux only: it reads /proc."""
