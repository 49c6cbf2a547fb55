"""One simulated tenant's storage: versions, paged lists and watches."""

import asyncio
import contextlib
import uuid
from collections import defaultdict, deque

from tests.simulated.kinds import Refusal

_HISTORY = 1000
_TOKENS_KEPT = 16


class Selection:
    """A namespace, and the equality, inequality and existence forms of label and field selectors."""

    def __init__(self, namespace, query):
        self._labels = [term.partition("=") for term in query.get("labelSelector", "").split(",") if term]
        self._fields = [term.split("=") for term in query.get("fieldSelector", "").split(",") if term]
        if namespace:
            self._fields.append(("metadata.namespace", namespace))

    def __contains__(self, item):
        if item is None:
            return False
        labels = item["metadata"].get("labels", {})
        for key, equals, value in self._labels:
            if key.endswith("!"):
                if labels.get(key[:-1]) == value:
                    return False
            elif key not in labels or (equals and labels[key] != value):
                return False
        return all(_field(item, path) == value for path, value in self._fields)

    def event(self, old, new):
        """The type of the event by which a watch learns of this change, if it does."""
        kinds = {(False, True): "ADDED", (True, True): "MODIFIED", (True, False): "DELETED"}
        return kinds.get((old in self, new in self))


def _field(item, path):
    for part in ("source.component" if path == "source" else path).split("."):
        item = item.get(part, {})
    return item


class Store:
    """Stored objects are never changed in place, so lists and the history can share them."""

    def __init__(self):
        self.version = 1
        self.objects = defaultdict(dict)  # resource -> (namespace, name) -> object
        self.watches = defaultdict(set)
        self._history = defaultdict(deque)
        self._forgotten = defaultdict(int)
        self._rest_of_list = {}

    def write(self, resource, key, item):
        """Store an object, or with None remove it."""
        self.version += 1
        old = self.objects[resource].pop(key, None)
        if item is not None:
            item["metadata"]["resourceVersion"] = str(self.version)
            self.objects[resource][key] = item
        change, history = (self.version, old, item), self._history[resource]
        history.append(change)
        if len(history) > _HISTORY:
            self._forgotten[resource] = history.popleft()[0]
        for changes in self.watches[resource]:
            changes.put_nowait(change)

    def page(self, resource, selection, limit, token):
        """The metadata and items of one page. All the pages of a list show the same moment."""
        if not token:
            found = self.objects[resource]
            version, items = self.version, [found[key] for key in sorted(found) if found[key] in selection]
        elif token in self._rest_of_list:
            version, items = self._rest_of_list[token]  # it serves again, as with a smaller limit
        else:
            raise Refusal(410, "Expired", "The provided continue parameter is too old")
        metadata = {"resourceVersion": str(version)}
        if limit and len(items) > limit:
            metadata |= {"continue": uuid.uuid4().hex, "remainingItemCount": len(items) - limit}
            self._rest_of_list[metadata["continue"]] = version, items[limit:]
            if len(self._rest_of_list) > _TOKENS_KEPT:
                del self._rest_of_list[next(iter(self._rest_of_list))]
        return metadata, items[: limit or None]

    @contextlib.contextmanager
    def changes_since(self, resource, version):
        """A queue of (version, old, new)."""
        if version < self._forgotten[resource]:
            raise Refusal(410, "Expired", f"too old resource version: {version}")
        changes = asyncio.Queue()
        for change in self._history[resource]:
            if change[0] > version:
                changes.put_nowait(change)
        self.watches[resource].add(changes)
        try:
            yield changes
        finally:
            self.watches[resource].remove(changes)
