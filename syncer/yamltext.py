"""Reading YAML that people type, within limits."""

from collections.abc import Hashable
from typing import Any, ClassVar

import yaml

MAX_BYTES = 2**20
_MAX_DEPTH = 32
_MAX_NODES = 100_000
_RESOLVED = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
_USUAL_SUSPECTS = {
    b"```": "remove the ``` lines",
    b"\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}".encode(): "it has a no-break space; type a plain one",
}


class BadYaml(Exception):
    """Its text names the place and never quotes a value, which may be a credential."""


class _Loader(yaml.CSafeLoader):
    # Scalars stay text, so that a label value such as `no` or `010` means what was typed.
    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _RESOLVED]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise BadYaml(f"line {key.start_mark.line + 1}: the key {key.value!r} is given twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load(data: bytes) -> Any:
    if len(data) > MAX_BYTES:
        raise BadYaml("it is larger than the limit of 1 MiB")
    try:
        _check_shape(data)
        documents = [document for document in yaml.load_all(data, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = next((f" ({advice})" for mark, advice in _USUAL_SUSPECTS.items() if mark in data), "")
        raise BadYaml(f"{line}not valid YAML: {error.problem}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise BadYaml(f"byte {error.position}: not UTF-8 text ({error.reason})") from None
    except (ValueError, LookupError, AttributeError, TypeError):
        raise BadYaml("not valid YAML: a value does not fit its !!tag") from None
    if len(documents) > 1:
        raise BadYaml("it holds several YAML documents; keep one")
    return documents[0] if documents else None


def _check_shape(data: bytes) -> None:
    """Deep nesting overflows the parser's stack, and nested aliases grow exponentially."""
    nodes = 0
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, began = open_collections.pop()
            anchored[anchor] = nodes - began
        nodes += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > _MAX_DEPTH or nodes > _MAX_NODES:
            raise BadYaml(f"it passes the limit of {_MAX_DEPTH} levels or {_MAX_NODES:,} values")
