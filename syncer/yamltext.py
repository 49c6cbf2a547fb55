"""Reading YAML that people type, within limits."""

import re
from collections.abc import Hashable
from typing import Any, ClassVar

import yaml

MAX_BYTES = 2**20
_MAX_DEPTH = 32
_MAX_NODES = 100_000
_TAG = "tag:yaml.org,2002:"
_TAG_DIRECTIVE = re.compile(rb"%TAG[ \t]+!")
_USUAL_SUSPECTS = {
    b"```": "remove the ``` lines",
    b"\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}".encode(): "it has a no-break space; type a plain one",
}


class BadYaml(Exception):
    """Its text names the place and never quotes a value, which may be a credential."""


def _resolvers(*types: str) -> dict[str, list[tuple[str, re.Pattern[str]]]]:
    return {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.removeprefix(_TAG) in types]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


class _KubectlLoader(yaml.CSafeLoader):
    """Scalars have JSON's types, and the last of two equal keys wins."""

    yaml_implicit_resolvers: ClassVar = _resolvers("null", "merge", "bool", "int", "float")  # type: ignore[misc]


class _TextLoader(yaml.CSafeLoader):
    """Scalars stay text, so that a label value such as `no` or `010` means what was typed."""

    yaml_implicit_resolvers: ClassVar = _resolvers("null", "merge")  # type: ignore[misc]
    # Even a number with an explicit tag stays text: converting `!!int 1:1:1...` takes quadratic time.
    yaml_constructors: ClassVar = {
        **yaml.CSafeLoader.yaml_constructors,
        **dict.fromkeys((f"{_TAG}int", f"{_TAG}float"), yaml.CSafeLoader.construct_yaml_str),
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise BadYaml(f"line {key.start_mark.line + 1}: the key {key.value!r:.80} is given twice")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load(data: bytes, *, max_nodes: int = _MAX_NODES, as_kubectl: bool = False) -> Any:
    """The one document in `data`. `as_kubectl` is for trusted files only."""
    loader = _KubectlLoader if as_kubectl else _TextLoader
    if len(data) > MAX_BYTES:
        raise BadYaml("it is larger than the limit of 1 MiB")
    # libyaml takes quadratic time over these. Zero bytes are removed so that UTF-16 matches too.
    if _TAG_DIRECTIVE.search(data.replace(b"\0", b"")):
        raise BadYaml("it has a %TAG directive, which is not supported")
    try:
        _check_shape(data, max_nodes)
        documents = [document for document in yaml.load_all(data, loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = next((f" ({advice})" for mark, advice in _USUAL_SUSPECTS.items() if mark in data), "")
        raise BadYaml(f"{line}not valid YAML: {error.problem!s:.200}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise BadYaml(f"byte {error.position}: not UTF-8 text ({error.reason})") from None
    except (ValueError, LookupError, AttributeError, TypeError):
        raise BadYaml("not valid YAML: a value does not fit its !!tag") from None
    if len(documents) > 1:
        raise BadYaml("it holds several YAML documents; keep one")
    return documents[0] if documents else None


def _check_shape(data: bytes, max_nodes: int) -> None:
    """Deep nesting overflows the parser's stack, and nested aliases grow exponentially."""
    nodes = 0
    anchored: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, began = open_collections.pop()
            anchored[anchor] = nodes - began
        elif isinstance(event, yaml.AliasEvent) and event.anchor in dict(open_collections):
            raise BadYaml("an alias is inside its own anchor")
        nodes += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > _MAX_DEPTH or nodes > max_nodes:
            raise BadYaml(f"it passes the limit of {_MAX_DEPTH} levels or {max_nodes:,} values")
