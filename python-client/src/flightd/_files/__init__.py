"""Files, directories and globs as the rows of one table, through the reader of `flightd put`."""

from flightd._files.options import FileOptions
from flightd._files.paths import FileInput, resolve_files
from flightd._files.reader import FileReader

__all__ = ["FileInput", "FileOptions", "FileReader", "resolve_files"]
