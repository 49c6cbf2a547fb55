"""The ways in which talking to an apiserver fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self


class KubeError(Exception):
    """The text is fit for an operator, and holds no credential."""

    status = 0
    retry_after = 0.0

    def fit_to_keep(self) -> Self:
        """Without its frames and the error behind it, which hold whole answers."""
        self.__traceback__ = self.__context__ = None
        return self


class ApiError(KubeError):
    """The server answered with an error status."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0) -> None:
        super().__init__(f"{status}: {message}")
        self.status, self.message, self.retry_after = status, message, retry_after

    @property
    def is_unauthorized(self) -> bool:
        """Credentials or RBAC, as against an admission plugin, which also answers 403."""
        return self.status == 401 or (self.status == 403 and "is forbidden: User " in self.message)


class Unreachable(KubeError):
    """No answer, or not one that an apiserver would give."""


class RequestTimeout(Unreachable):
    """A deadline passed."""


class Unusable(KubeError):
    """Only a person can mend it: a bad kubeconfig, or a certificate that does not verify."""


class Expired(KubeError):
    """The client certificate has ended."""


class OverLimit(KubeError):
    """The text names the limit."""


@contextmanager
def parsing() -> Iterator[None]:
    """Around code that takes apart a server's answer, which may have any shape."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise Unreachable(f"the answer is not what an apiserver sends ({error!r:.120})") from None
