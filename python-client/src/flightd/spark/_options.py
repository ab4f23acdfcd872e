"""The options of the data source, which Spark passes as text."""

import base64
import json
from collections.abc import Callable, Mapping
from typing import Any

from flightd._call import Json
from flightd._connect import connect
from flightd._errors import InvalidArgumentError
from flightd._session import Session


def _boolean(text: str) -> bool:
    return bool(("false", "true").index(text.lower()))


def _integers(text: str) -> list[int]:
    return [int(part) for part in text.strip("[]() ,").split(",")]


def _names(text: str) -> list[str]:
    return list(json.loads(text)) if text.startswith("[") else [part.strip() for part in text.split(",")]


_CONNECTION: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("uri", "token", "user", "password", "tls_ca", "tls_client_cert", "tls_client_key"), str),
    "timeout": float,
    "retries": int,
    "shared_memory": _boolean,
    "compression": str,
}
_PARSERS: dict[str, Callable[[str], Any]] = {
    **_CONNECTION,
    **dict.fromkeys(("name", "path", "row_column", "fn", "left", "right", "dtype", "commit_token"), str),
    **dict.fromkeys(("version", "stop", "splits"), int),
    **dict.fromkeys(("start", "shape", "chunks", "left_start", "right_start"), _integers),
    **dict.fromkeys(("left_scale", "left_offset", "right_scale", "right_offset"), float),
    "columns": _names,
    "sketches": _boolean,
    "push_filters": _boolean,
}
_EXPECTED = {int: "an integer", float: "a number", _boolean: "true or false", _integers: "integers with commas between"}
# What Spark itself adds, for a table in its catalog or for a stream.
_SPARKS = {"provider", "location", "owner", "comment", "external", "checkpointlocation", "queryname"}


class Options:
    """Each option is taken once. Those left over are refused, so that none is silently ignored."""

    def __init__(self, given: Mapping[str, str], defaults: Mapping[str, str]) -> None:
        self._defaults = defaults
        self._left: Json = {}
        for name, text in given.items():
            key = name.lower().removeprefix("option.")
            if key in _SPARKS:
                continue
            parser = _PARSERS.get(key)
            if parser is None:
                raise InvalidArgumentError(f"flightd has no option {key!r}; it has {', '.join(sorted(_PARSERS))}")
            try:
                self._left[key] = parser(text)
            except ValueError:
                expected = _EXPECTED.get(parser, "names with commas between, or a JSON list of them")
                raise InvalidArgumentError(f"the option {key} is {text!r}, and must be {expected}") from None

    def take(self, key: str) -> Any:
        return self._left.pop(key, None)

    def take_name(self) -> str:
        # A table in Spark's catalog has a path too, which means nothing here.
        path = self.take("path")
        name = self.take("name") or path
        if not name:
            raise InvalidArgumentError("name the dataset, as in load('docs'), save('docs') or the option name")
        return str(name)

    def take_session(self) -> Session:
        settings = {key: self.take(key) for key in _CONNECTION if key in self._left}
        defaults: Json = {
            key: value for key, value in self._defaults.items() if key != "token" or "user" not in settings
        }
        return connect(**(defaults | settings), progress=False)._session.inline_secrets()

    def refuse_rest(self, doing: str) -> None:
        if self._left:
            raise InvalidArgumentError(f"the option {next(iter(self._left))} does not apply to {doing}")


def options_of(session: Session) -> Json:
    """The options that give the jar the same connection. Those that are None are not needed."""
    access = session.access
    scheme, _, secret = (access.authorization or b"").decode().partition(" ")
    login = {"token": secret}
    if scheme == "Basic":
        login = dict(zip(("user", "password"), base64.b64decode(secret).decode().split(":", 1), strict=True))
    pems = {"tls_ca": access.ca, "tls_client_cert": access.cert, "tls_client_key": access.key}
    options = {"uri": ",".join(session.uris), "timeout": session.timeout, "retries": session.retries}
    return {**options, **login, **{name: pem and pem.decode() for name, pem in pems.items()}}
