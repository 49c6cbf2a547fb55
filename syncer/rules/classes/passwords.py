"""Where an object of any kind seems to hold a password, which every tenant that gets it could read."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from syncer.masking import has_credential, is_credential, names_password
from syncer.rules.objects import Json

_MOST_PLACES = 5
_SCHEMA = "openAPIV3Schema"


def suspects(obj: Json) -> list[str]:
    """The first few places that seem to hold a credential. They quote no value."""
    found = (field.place() for field in _fields(obj) if field.is_suspect())
    return list(islice(found, _MOST_PLACES))


class _Field(NamedTuple):
    parent: "_Field | None"
    key: str | int
    name: str  # the name to judge the value by: its key, or for a schema's `default` the property's name
    value: object
    is_schema: bool = False

    def is_suspect(self) -> bool:
        if self.is_schema:  # it describes passwords, and holds none
            return False
        if type(self.value) is int:
            return names_password(self.name) and self.value > 1
        if not isinstance(self.value, str):
            return False
        if is_credential(self.name, self.value.strip()) and not self._names_an_entry():
            return True
        return has_credential(self.value) or (isinstance(self.key, str) and has_credential(self.key))

    def _names_an_entry(self) -> bool:
        """Beside `secretName`, `secretKey` says where in that Secret to look."""
        siblings = self.parent and self.parent.value
        if not (re.search(r"(?i)secret.?key$", self.name[-10:]) and isinstance(siblings, dict)):
            return False
        stem = str(self.key)[:-3]
        return f"{stem}name" in siblings or f"{stem}Name" in siblings

    def place(self) -> str:
        steps, field = [], self
        while field.parent:
            if isinstance(key := field.key, int):
                steps.append(f"[{key}]")
            else:  # an odd key may itself be the credential
                is_plain = re.fullmatch(r"[\w./-]{1,128}", key) and not has_credential(key)
                steps.append(f".{key}" if is_plain else ".*")
            field = field.parent
        path = "".join(reversed(steps)).removeprefix(".")
        return path if len(path) <= 160 else f"...{path[-160:]}"

    def children(self) -> Iterator["_Field"]:
        if isinstance(self.value, list):
            name = self.name
            for index, item in enumerate(self.value):
                yield _Field(self, index, name, item, self.is_schema)
                is_flag = isinstance(item, str) and item.startswith("--") and "=" not in item
                name = item if is_flag else self.name
        elif isinstance(self.value, dict):
            for key, item in self.value.items():
                if not self.is_schema:
                    name = self.value.get("name", self.name) if key == "value" else key
                    yield _Field(self, key, name if isinstance(name, str) else key, item, key == _SCHEMA)
                elif key == "properties" and isinstance(item, dict):
                    properties = _Field(self, key, key, item, True)
                    yield from (_Field(properties, name, name, each, True) for name, each in item.items())
                else:
                    yield _Field(self, key, self.name, item, key not in ("default", "example"))


def _fields(obj: Json) -> Iterator[_Field]:
    """Without recursion, since an object may be nested to any depth."""
    stack = [_Field(None, "", "", obj).children()]
    while stack:
        if (field := next(stack[-1], None)) is None:
            stack.pop()
        elif isinstance(field.value, (dict, list)):
            stack.append(field.children())
        else:
            yield field
