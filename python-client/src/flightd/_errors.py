"""The exceptions, and their translation from pyarrow's."""

import re

import pyarrow as pa
from pyarrow import flight


class Error(Exception):
    """The base of every failure that flightd reports."""

    __module__ = "flightd"
    # KeyError would print its message in quotes.
    __str__ = Exception.__str__


class InvalidArgumentError(Error, ValueError):
    """The request or its input was refused, and would be refused again."""

    __module__ = "flightd"


class ConflictError(InvalidArgumentError):
    """The commit lost to another, or `if_version` did not match. Nothing was committed."""

    __module__ = "flightd"


class NotFoundError(Error, KeyError):
    """The dataset does not exist, or the version has expired."""

    __module__ = "flightd"


class AlreadyExistsError(Error):
    """A name that had to be new is taken."""

    __module__ = "flightd"


class UnauthenticatedError(Error):
    """The credentials are missing or wrong."""

    __module__ = "flightd"


class PermissionDeniedError(Error):
    """The credentials do not allow the call."""

    __module__ = "flightd"


class UnavailableError(Error, ConnectionError):
    """No node could serve the call for now. A write may have committed, unless the message says otherwise."""

    __module__ = "flightd"


class DeadlineExceededError(Error, TimeoutError):
    """No answer came within the timeout. A write may have committed, unless the message says otherwise."""

    __module__ = "flightd"


class InternalError(Error):
    """The server failed, or found stored data damaged."""

    __module__ = "flightd"


_BY_CODE: dict[str, type[Error]] = {
    "INVALID_ARGUMENT": InvalidArgumentError,
    "ABORTED": ConflictError,
    "NOT_FOUND": NotFoundError,
    "ALREADY_EXISTS": AlreadyExistsError,
    "UNAUTHENTICATED": UnauthenticatedError,
    "PERMISSION_DENIED": PermissionDeniedError,
    "UNAVAILABLE": UnavailableError,
    "INTERNAL": InternalError,
}
_BY_CLASS: dict[type, type[Error]] = {
    flight.FlightUnavailableError: UnavailableError,
    flight.FlightCancelledError: UnavailableError,
    flight.FlightTimedOutError: DeadlineExceededError,
    flight.FlightUnauthenticatedError: UnauthenticatedError,
    flight.FlightUnauthorizedError: PermissionDeniedError,
    pa.ArrowInvalid: InvalidArgumentError,
}
_CODE = re.compile(rf"({'|'.join(_BY_CODE)}): ")
_PREFIX = re.compile(r"^(\w+: )?(Flight|gRPC) returned [\w ]+, with message: ")
_SUFFIX = re.compile(r"\. (gRPC client debug context|Client context|Detail): .*", re.DOTALL)


def translate(error: Exception, uri: str) -> Error:
    """Classify a pyarrow error by the code that starts the server's message, or else its class."""
    text = _SUFFIX.sub("", _PREFIX.sub("", str(error.args[0]) if error.args else str(error)))
    if code := _CODE.match(text):
        return _BY_CODE[code[1]](text[code.end() :])
    return _BY_CLASS.get(type(error), InternalError)(f"{uri}: {text}")
