"""Seeded faults against the real daemon."""
