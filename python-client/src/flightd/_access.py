"""Reading credentials and TLS material, and what a pickle holds of them."""

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from flightd._call import Access
from flightd._errors import InvalidArgumentError

Pem = str | os.PathLike[str] | bytes


@dataclass(frozen=True)
class _ResolvedAccess(Access):
    """It pickles as the arguments of `read_access`, and so without a secret from the environment or a file."""

    arguments: tuple[Any, ...] = field(default=(), repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return read_access, self.arguments

    def __deepcopy__(self, memo: object) -> Self:
        return self


def inline_secrets(access: Access) -> Access:
    """A copy whose pickle holds every secret, for this package's own messages to its worker processes."""
    return Access(access.authorization, access.ca, access.cert, access.key)


def read_access(
    token: str | None = None,
    user: str | None = None,
    password: str | None = None,
    tls_ca: Pem | None = None,
    tls_client_cert: Pem | None = None,
    tls_client_key: Pem | None = None,
) -> Access:
    """Resolve these options of `connect`, reading `$FLIGHTD_TOKEN` and the PEM files."""
    if (tls_client_cert is None) != (tls_client_key is None):
        raise InvalidArgumentError("tls_client_cert and tls_client_key go together")
    authorization = _format_authorization(token, user, password)
    ca, cert, key = map(_read_pem, (tls_ca, tls_client_cert, tls_client_key))
    # The certificate is read again with its key, so that the two still match after a renewal.
    identity = (
        (cert, key) if isinstance(tls_client_key, bytes) else map(_resolve_path, (tls_client_cert, tls_client_key))
    )
    return _ResolvedAccess(authorization, ca, cert, key, (token, user, password, ca, *identity))


def _format_authorization(token: str | None, user: str | None, password: str | None) -> bytes | None:
    if (user is None) != (password is None) or (token and user is not None):
        raise InvalidArgumentError("pass either token, or both user and password")
    if user is not None:
        return b"Basic " + base64.b64encode(f"{user}:{password}".encode())
    token = (token or os.environ.get("FLIGHTD_TOKEN", "")).strip()
    if not (token.isascii() and token.isprintable()):
        # gRPC would abort the process on such a header.
        raise InvalidArgumentError("a token must be printable ASCII")
    return f"Bearer {token}".encode() if token else None


def _read_pem(pem: Pem | None) -> bytes | None:
    return pem if pem is None or isinstance(pem, bytes) else Path(pem).read_bytes()


def _resolve_path(pem: Pem | None) -> Pem | None:
    return pem if pem is None or isinstance(pem, bytes) else os.path.abspath(pem)
