"""The settings: their shape, and reading them from a file."""

from syncer.settings.fields import OBJECT_NAME
from syncer.settings.file import CONFIG_MAP, KEY, SettingsError, SettingsFile, load, parse, read
from syncer.settings.model import (
    ExceptionSettings,
    Keep,
    Mode,
    PolicySettings,
    Selector,
    Settings,
    Withdrawal,
)

__all__ = [
    "CONFIG_MAP",
    "KEY",
    "OBJECT_NAME",
    "ExceptionSettings",
    "Keep",
    "Mode",
    "PolicySettings",
    "Selector",
    "Settings",
    "SettingsError",
    "SettingsFile",
    "Withdrawal",
    "load",
    "parse",
    "read",
]
