"""Now `syncer.spelling`."""

from syncer.spelling import closest

__all__ = ["closest"]
