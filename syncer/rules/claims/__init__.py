"""Why a claim waits, and what it is told."""
