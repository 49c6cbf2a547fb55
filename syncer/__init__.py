"""class-syncer. Every module of this package is internal: the `syncer` command is the interface."""

__version__ = "0.3.0"
