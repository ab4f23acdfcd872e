"""The client of flightd: tables, sketches and arrays over Arrow Flight.

    import flightd

    with flightd.open("./data") as db:
        table = db.create_table("docs", {"tokens": [[1, 2, 3], [4]]})
        print(table[1])

`open` gives a `Client` of a data directory, and `connect` of a shared server. A client gives handles:
`Table`, `Sketches` and `Array`. A handle holds a name and no data, and sees the newest version at each
call; `snapshot` pins one. Clients and handles can be shared by threads, pickled, and used after a fork.
"""

from flightd._array import Array
from flightd._client import Client
from flightd._connect import connect
from flightd._connect import open as open  # not in __all__, so that `import *` keeps the builtin
from flightd._errors import (
    AlreadyExistsError,
    ConflictError,
    DeadlineExceededError,
    Error,
    InternalError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    UnauthenticatedError,
    UnavailableError,
)
from flightd._files import FileOptions
from flightd._join import Join, Operand
from flightd._lazy.lazy import Lazy
from flightd._sketches import Sketches
from flightd._table import Table
from flightd._training.loader import Loader, mix
from flightd._version import __version__
from flightd._view import View

__all__ = [
    "AlreadyExistsError",
    "Array",
    "Client",
    "ConflictError",
    "DeadlineExceededError",
    "Error",
    "FileOptions",
    "InternalError",
    "InvalidArgumentError",
    "Join",
    "Lazy",
    "Loader",
    "NotFoundError",
    "Operand",
    "PermissionDeniedError",
    "Sketches",
    "Table",
    "UnauthenticatedError",
    "UnavailableError",
    "View",
    "__version__",
    "connect",
    "mix",
]
