"""Finds the `flightd` executable."""

import os
import shutil
from pathlib import Path

from flightd._errors import Error


def find_binary() -> Path:
    """Return $FLIGHTD_BINARY, else the executable installed with this package, else PATH's."""
    if configured := os.environ.get("FLIGHTD_BINARY"):
        if found := shutil.which(configured):
            return Path(found).absolute()
        raise Error(f"FLIGHTD_BINARY={configured!r} is not an executable file")
    search_path = os.pathsep.join([*map(str, _list_script_directories()), *os.get_exec_path()])
    if found := shutil.which("flightd", path=search_path):
        return Path(found).absolute()
    raise Error(
        "the flightd executable is not in this installation of flightd-client or on PATH. "
        "Install the flightd-client wheel for this platform, or install Go 1.27 and reinstall "
        "from source (pip install --force-reinstall --no-cache-dir), or set FLIGHTD_BINARY. "
        "The server runs on linux/amd64, linux/arm64 and darwin/arm64; on other platforms, "
        "use flightd.connect with a server on another host"
    )


def _list_script_directories() -> list[Path]:
    """Return where an installer puts this package's scripts, which need not be on PATH."""
    site_packages = Path(__file__).parent.parent
    directories = [site_packages / "bin"]  # pip install --target
    library = site_packages.parent.parent  # PREFIX/lib/python3.N/site-packages
    if library.name in {"lib", "lib64"}:
        directories.append(library.parent / "bin")
    return directories
