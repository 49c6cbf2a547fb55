"""Spotting a password in a class, which every tenant that is offered the class can read."""

import re

from syncer.rules.objects import Json

_CREDENTIAL = re.compile(
    r"pass(?:word|wd|phrase)?$|pwd$|token$|credentials?$|(?:api|access|account|private|secret|user|auth|encryption)key$"
)
_SECRET_NAME = re.compile(r"[a-z0-9${}][-a-z0-9.${}/]*")  # with the templates that CSI drivers expand
_URL_WITH_PASSWORD = re.compile(r"://[^/@:\s]{0,256}:[^/@\s]{1,256}@")
_NO_VALUE = ("", "true", "false", "yes", "no", "none")


def suspects(storage_class: Json) -> list[str]:
    """The places that seem to hold one. Their values must never be quoted."""
    options = (str(option).partition("=")[::2] for option in storage_class.get("mountOptions") or ())
    places = [("parameter", (storage_class.get("parameters") or {}).items()), ("mount option", options)]
    return [f"{place} {key}" for place, pairs in places for key, value in pairs if _is_password(key, value)]


def _is_password(key: str, value: str) -> bool:
    word = re.sub(r"[^a-z]", "", key[-64:].lower())
    if _URL_WITH_PASSWORD.search(value):
        return True
    # A path names a file that holds the credential, or a key in a key management service.
    if value.strip().lower() in _NO_VALUE or value.startswith(("/", "projects/", "arn:")):
        return False
    if word.endswith("secret"):  # most drivers mean the name of a Secret
        return not _SECRET_NAME.fullmatch(value)
    return _CREDENTIAL.search(word) is not None and not word.endswith("bypass")
