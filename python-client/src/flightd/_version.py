"""The release number, which the server and the Spark jars share."""

from flightd._errors import InvalidArgumentError

__version__ = "0.3.0"


def check_server_version(release: str) -> None:
    """Raise unless `release`, from `server.info`, is this client's."""
    if release != __version__:
        # Earlier releases report "plugin" or the Go module's version.
        server_release = release if release[:1].isdigit() else "0.2.0 or earlier"
        raise InvalidArgumentError(
            f"the server is flightd {server_release} and the client is flightd {__version__}; "
            "install the same release on both"
        )
