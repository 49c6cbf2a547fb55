"""Reading YAML that people type, within limits."""

import re
from collections import UserString
from collections.abc import Hashable
from typing import Any, ClassVar

import yaml

MAX_BYTES = 2**20
_MAX_DEPTH = 32
_MAX_NODES = 100_000
_TAG = "tag:yaml.org,2002:"
_TAG_DIRECTIVE = re.compile(rb"%TAG[ \t]+!")
_HINTS = {
    b"```": "remove the ``` lines",
    b"\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}".encode(): "it has a no-break space; type a plain one",
}
# Unquoted, these are booleans and numbers to Helm, which writes them back in another way.
_RETYPED = re.compile(
    r"(?:[yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|True|TRUE|False|FALSE"
    r"|(?!(?:0|-?[1-9]\d{0,14})(?:\.\d{0,5}[1-9])?\Z)"
    r"[-+]?(?:0x[\da-fA-F_]+|0[ob][\d_]+|(?:\d[\d_]*(?:\.[\d_]*)?|\.\d+)(?:[eE][-+]?\d{1,2})?))\Z",
    re.ASCII,
)

Steps = tuple[str | int, ...]  # keys and indexes


class Retyped(UserString):
    """A scalar such as `yes`, `010` or `1.10`, which does not get through Helm as it was typed."""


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


class _HelmLoader(_TextLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        **_TextLoader.yaml_implicit_resolvers,
        None: [("!retyped", _RETYPED)],  # whatever the first character is
    }
    yaml_constructors: ClassVar = {
        **_TextLoader.yaml_constructors,
        "!retyped": lambda loader, node: Retyped(loader.construct_scalar(node)),
    }


def load(data: bytes, *, max_nodes: int = _MAX_NODES, as_kubectl: bool = False) -> Any:
    """The one document in `data`. `as_kubectl` is for trusted files only."""
    return only(_documents(data, _KubectlLoader if as_kubectl else _TextLoader, max_nodes))


def load_values(data: bytes) -> Any:
    """As `load`, but what Helm would change is `Retyped`."""
    return only(_documents(data, _HelmLoader, _MAX_NODES))


def load_all(data: bytes) -> list[Any]:
    """The documents that are not empty."""
    return _documents(data, _TextLoader, _MAX_NODES)


def only(documents: list[Any]) -> Any:
    if len(documents) > 1:
        raise BadYaml("it holds several YAML documents; keep one")
    return documents[0] if documents else None


def locate(data: bytes, steps: Steps) -> tuple[int, bool]:
    """The line that `steps` lead to, from what `load_all` gave, and whether a `|` block begins there.

    Keys match in any letter case. A step that leads nowhere is passed over.
    """
    documents = [node for node in yaml.compose_all(data, _TextLoader) if node.tag != f"{_TAG}null"]
    node: yaml.Node = yaml.SequenceNode("", documents)
    marked = documents[0]
    for step in steps:
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            marked = node = node.value[step]
        elif isinstance(node, yaml.MappingNode):
            wanted = str(step).strip().lower()
            pairs = (pair for pair in node.value if str(pair[0].value).strip().lower() == wanted)
            marked, node = next(pairs, (marked, node))
    return marked.start_mark.line + 1, isinstance(node, yaml.ScalarNode) and node.style == "|"


def _documents(data: bytes, loader: type[yaml.CSafeLoader], max_nodes: int) -> list[Any]:
    if len(data) > MAX_BYTES:
        raise BadYaml("it is larger than the limit of 1 MiB")
    # libyaml takes quadratic time over these. Zero bytes are removed so that UTF-16 matches too.
    if _TAG_DIRECTIVE.search(data.replace(b"\0", b"")):
        raise BadYaml("it has a %TAG directive, which is not supported")
    try:
        _check_shape(data, max_nodes)
        return [document for document in yaml.load_all(data, loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = next((f" ({advice})" for mark, advice in _HINTS.items() if mark in data), "")
        raise BadYaml(f"{line}not valid YAML: {error.problem!s:.200}{hint}") from None
    except yaml.reader.ReaderError as error:
        raise BadYaml(f"byte {error.position}: not UTF-8 text ({error.reason})") from None
    except (ValueError, LookupError, AttributeError, TypeError):
        raise BadYaml("not valid YAML: a value does not fit its !!tag") from None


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
