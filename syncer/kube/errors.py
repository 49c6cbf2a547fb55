"""The ways in which talking to an apiserver fails."""

from syncer.runtime.retry import Retryable


class KubeError(Retryable):
    """The text is fit for an operator, and holds no credential."""

    status = 0


class ApiError(KubeError):
    """An answer with an error status. `reason` is that of its Status object; a gateway's answer has none."""

    def __init__(self, status: int, message: str, retry_after: float = 0.0, reason: str = "") -> None:
        super().__init__(f"{status}: {message}", retry_after)
        self.status, self.message, self.reason = status, message, reason
        self.is_refusal = status < 500 and status not in (404, 409, 429)

    @property
    def is_unauthorized(self) -> bool:
        """Whether authentication or RBAC refused it. An admission plugin also answers 403."""
        return self.status == 401 or (self.status == 403 and "is forbidden: User " in self.message)

    def is_not_found(self, name: str) -> bool:
        """A gateway with no route also answers 404, but only an apiserver names the missing object."""
        return self.reason == "NotFound" and f'"{name}" not found' in self.message

    @property
    def is_already_exists(self) -> bool:
        return self.reason == "AlreadyExists"


class NotServed(KubeError):
    """The apiserver's own discovery shows that it lacks an API."""

    status = 404


class Unreachable(KubeError):
    """No answer, or not one that an apiserver would give."""


class RequestTimeout(Unreachable):
    """A deadline passed."""


class Unusable(KubeError):
    """Retrying will not help: a bad kubeconfig, or a certificate that does not verify."""


class Expired(KubeError):
    """The client certificate has expired."""


class OverLimit(KubeError):
    """The text names the limit."""


class parsing:
    """Turns errors from a malformed response into Unreachable. Wrap only the parsing, or it hides our bugs.

    It is a class because it runs for every event, and `contextmanager` costs several times as much.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, (LookupError, TypeError, ValueError, AttributeError, OverflowError)):
            what = f"{type(error).__name__}: {error!s:.120}"
            raise Unreachable(f"the answer is not what an apiserver sends ({what})") from None
