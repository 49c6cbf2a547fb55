"""Now in `messages.claims`."""

from syncer.rules.messages.claims import quota_exceeded

__all__ = ["quota_exceeded"]
