"""Schemas of API objects. When reading an object fails, they tell a malformed object from a bug of ours."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, TypeVar

import orjson
from pydantic import AfterValidator, BaseModel, ValidationError
from pydantic.alias_generators import to_camel

from syncer.kube.errors import Unreachable, parsing
from syncer.kube.responses import Json

T = TypeVar("T")


class _Part(BaseModel, alias_generator=to_camel, strict=True):
    pass


class _OwnerReference(_Part):
    kind: str
    name: str


class _Metadata(_Part):
    name: str
    uid: str
    resource_version: Annotated[str, AfterValidator(int)]
    generate_name: str = ""
    creation_timestamp: Annotated[str, AfterValidator(lambda t: datetime.fromisoformat(t).timestamp())] = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []
    owner_references: list[_OwnerReference] = []
    managed_fields: list[dict[str, Any]] = []


class Object(_Part):
    metadata: _Metadata


class _ClaimSpec(_Part):
    storage_class_name: str = ""
    volume_name: str = ""


class ClaimObject(Object):
    spec: _ClaimSpec
    status: dict[str, Any] = {}


def read(obj: Json, shape: type[Object], project: Callable[[Json], T]) -> T:
    """`project(obj)`. If that fails on a malformed object, the error becomes Unreachable."""
    try:
        return project(obj)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        with parsing():
            orjson.dumps(obj)  # it refuses deeper nesting than we can hash or store
        try:
            shape.model_validate(obj)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise Unreachable(f"the answer is not what an apiserver sends (at {place!r:.120})") from None
        raise
