"""Slips: what an operator clearly meant for class-syncer, and has no effect or the wrong one."""
