"""Connecting: addresses, credentials and the other settings of a client."""

import importlib.util
import os
import re
from collections.abc import Sequence
from typing import Any, Literal
from urllib.parse import urlsplit

from flightd._access import Pem, read_access
from flightd._client import Client
from flightd._embedded import DataDirectory
from flightd._errors import InvalidArgumentError, NotFoundError, UnauthenticatedError
from flightd._session import Session
from flightd._version import check_server_version

_DEFAULT_PORT = ":8815"


def connect(
    uri: str | Sequence[str] | None = None,
    *,
    token: str | None = None,
    user: str | None = None,
    password: str | None = None,
    tls_ca: Pem | None = None,
    tls_client_cert: Pem | None = None,
    tls_client_key: Pem | None = None,
    timeout: float | None = 60.0,
    retries: int = 5,
    shared_memory: bool = True,
    compression: Literal["zstd", "lz4"] | None = None,
    progress: bool | None = None,
) -> Client:
    """Connect to a server or a cluster, and check that it answers.

    A pickle of the client or its handles holds only the secrets that are passed here as values.
    Unpickling reads `$FLIGHTD_TOKEN` and a key's file again.

    Args:
        uri: `HOST:PORT`, `grpc://HOST:PORT`, `grpc+tls://HOST:PORT` or `grpc+unix:///PATH`; or
            several nodes of a cluster, as a list or with commas between them. The default is
            `$FLIGHTD_SERVER`, or else `127.0.0.1:8815`.
        token: A bearer token. The default is `$FLIGHTD_TOKEN`.
        user: With `password`, Basic credentials.
        tls_ca: The authorities to trust in place of the system's, as a path or as PEM bytes.
        tls_client_cert: With `tls_client_key`, the certificate for mutual TLS.
        timeout: Seconds that an action or a lookup may take at one node.
        retries: Further rounds over the nodes, when a call that is safe to repeat finds none.
        shared_memory: Map tables from the server's files, where this process can read them.
        compression: Compress scans, takes and uploads on the wire.
        progress: Show bars for long work. The default is to do so if tqdm is installed.
    """
    uri = uri or os.environ.get("FLIGHTD_SERVER") or "127.0.0.1"
    access = read_access(token, user, password, tls_ca, tls_client_cert, tls_client_key)
    _check_retry_options(timeout, retries)
    if compression not in (None, "zstd", "lz4"):
        raise InvalidArgumentError(f"compression is 'zstd', 'lz4' or None, not {compression!r}")
    tls = bool(access.ca or access.cert)
    uris = tuple(_location(u.strip(), tls) for u in (uri.split(",") if isinstance(uri, str) else uri))
    if len({u.startswith("grpc+tls:") for u in uris}) > 1:
        raise InvalidArgumentError(f"all nodes or none must use TLS, not {', '.join(uris)}")
    client = Client(Session(uris, access, timeout, retries, shared_memory, compression, _resolve_progress(progress)))
    check_server_version(client.server_info()["version"])
    return client


def open(
    path: str | os.PathLike[str],
    read_only: bool = False,
    *,
    timeout: float | None = 60.0,
    retries: int = 5,
    shared_memory: bool = True,
    progress: bool | None = None,
) -> Client:
    """Open a data directory on this host, and create it if it is missing.

    The first process starts a server, and this user's other processes attach to it. The server
    exits a few seconds after its last client is closed, is freed or exits.

    Args:
        path: The data directory.
        read_only: Take no lock and write nothing, so that any number of hosts can read the
            directory, also beside a writer. The directory must exist.
        timeout: As for `connect`, like `retries`, `shared_memory` and `progress`.
    """
    text = os.fsdecode(path)
    if not text or "://" in text:
        raise InvalidArgumentError(f"path must name a directory, not {text!r}; use flightd.connect for a server")
    _check_retry_options(timeout, retries)
    directory = DataDirectory(os.path.realpath(os.path.expanduser(text)), bool(read_only))
    # The directory's server may be a `flightd serve` that has credentials.
    access = read_access()
    directory.acquire_lease(access, create=not read_only)
    uris = (directory.path,)
    client = Client(
        Session(uris, access, timeout, retries, shared_memory, None, _resolve_progress(progress), directory)
    )
    try:
        client.server_info()
    except UnauthenticatedError as error:
        raise UnauthenticatedError(
            f"flightd serve has {directory.path}, and requires credentials: set FLIGHTD_TOKEN, "
            f"or pass them to flightd.connect with the server's address ({error})"
        ) from None
    return client


def open_or_connect(uri: Any = None, **options: Any) -> Client:
    """Call `open` if `uri` is a path object or starts with `/` or `.`, and otherwise `connect`."""
    if isinstance(uri, os.PathLike) or (isinstance(uri, str) and uri.startswith(("/", "."))):
        if not os.path.isdir(os.path.expanduser(uri)):
            raise NotFoundError(f"data directory {os.fspath(uri)} does not exist")
        return open(uri, **options)
    return connect(uri, **options)


def _check_retry_options(timeout: float | None, retries: int) -> None:
    if retries < 0 or (timeout is not None and timeout <= 0):
        raise InvalidArgumentError(f"need retries >= 0 and timeout > 0, not {retries}, {timeout}")


def _resolve_progress(progress: bool | None) -> bool:
    return importlib.util.find_spec("tqdm") is not None if progress is None else progress


def _location(uri: str, tls: bool) -> str:
    parts = urlsplit(uri if "://" in uri else f"{'grpc+tls' if tls else 'grpc'}://{uri}")
    if parts.username is not None:
        raise InvalidArgumentError("pass credentials as token, or user and password, not in the URI")
    if tls and parts.scheme != "grpc+tls":
        raise InvalidArgumentError(f"TLS options need a grpc+tls:// URI, not {uri!r}")
    if parts.scheme in ("unix", "grpc+unix"):
        return f"grpc+unix://{parts.netloc}{parts.path}"
    address = re.fullmatch(r"([^:\[\]]+|\[.+\])(:\d{1,5})?", parts.netloc)
    if parts.scheme not in ("grpc", "grpc+tcp", "grpc+tls") or not address or parts.path.strip("/"):
        raise InvalidArgumentError(
            f"cannot connect to {uri!r}; use HOST:PORT, grpc://HOST:PORT, grpc+tls://HOST:PORT or grpc+unix:///PATH"
            ". For a data directory, use flightd.open, or share it with flightd serve"
        )
    return f"{parts.scheme}://{address[1]}{address[2] or _DEFAULT_PORT}"
