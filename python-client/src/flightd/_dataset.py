"""What the handles of tables, sketches and arrays share."""

from datetime import datetime
from typing import ClassVar, Self

from flightd._call import Json
from flightd._errors import Error, InvalidArgumentError
from flightd._keep import acquire_lease
from flightd._session import Session, new_token, ref_of


class Dataset:
    """A name on a server."""

    _kind: ClassVar[str]

    def __init__(self, session: Session, name: str, pinned: Json | None = None) -> None:
        super().__init__()
        self._session = session
        self._name = name
        # The description of the version that this handle is pinned to.
        self._pinned = pinned
        self._lease = acquire_lease(session, pinned) if pinned else None

    def __reduce__(self) -> tuple[type[Self], tuple[Session, str, Json | None]]:
        return type(self), (self._session, self._name, self._pinned)

    @property
    def name(self) -> str:
        """The dataset's name."""
        return self._name

    def describe(self) -> Json:
        """What the server knows of the dataset: `kind`, `version`, `bytes`, and more by kind."""
        return dict(self._pinned or self._describe())

    def _describe(self, **which: object) -> Json:
        description = self._session.action("describe", retry=True, name=self._name, **which)
        if description["kind"] != self._kind:
            raise InvalidArgumentError(f"{self._name!r} is of the kind {description['kind']}, not {self._kind}")
        return description

    def _summary(self, description: Json) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        try:
            summary = self._summary(self.describe())
        except Error as error:
            summary = str(error)
        # Stored names may hold control characters, which a terminal would act on.
        summary = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in summary)
        return f"<flightd.{type(self).__name__} {self._name!r}: {summary}>"


class Versioned(Dataset):
    """A dataset whose earlier versions can be read."""

    @property
    def version(self) -> int:
        """The version that this handle is pinned to, or else the newest."""
        return int(self.describe()["version"])

    def snapshot(self, version: int | str | None = None) -> Self:
        """A read-only handle on one version, by number or tag: by default, the one that this handle sees now.

        The version stays readable while the handle is referenced, unless it is purged.
        """
        if self._pinned and version in (None, self._pinned["version"]):
            return self
        identity = self._pinned["id"] if self._pinned else None
        return type(self)(self._session, self._name, self._describe(**_selecting(version), id=identity))

    def tag(self, tag: str, version: int | None = None, *, overwrite: bool = False) -> int:
        """Keep a version until it is untagged, and return its number: by default, the one that this handle sees."""
        ref = self.snapshot(version)._ref()
        return int(self._session.action("tag", retry=True, **ref, tag=tag, overwrite=overwrite)["version"])

    def untag(self, tag: str) -> None:
        """Remove a tag. Its version then expires like any other."""
        self._session.action("untag", retry=False, name=self._writable(), tag=tag)

    def versions(self) -> list[Json]:
        """The `version`, `time` and `tags` of each version that can be read, oldest first."""
        found: list[Json] = []
        page: Json = {"next": 0}
        while "next" in page:
            page = self._session.action(
                "versions", retry=True, name=self._name, id=self._ref().get("id"), after=page["next"]
            )
            found += page["versions"]
        return [{**v, "time": datetime.fromisoformat(v["time"]) if "time" in v else None} for v in found]

    def restore(self, version: int | str) -> int:
        """Commit what a version or a tag holds as a new version, and return that. No data is copied."""
        request = {"name": self._writable(), "token": new_token(), **_selecting(version)}
        return int(self._session.action("restore", retry=True, **request)["version"])

    def purge(self) -> list[str]:
        """End the untagged earlier versions now, and remove deleted values from the files.

        Returns the tags that may still hold some.
        """
        return list(self._session.action("purge", retry=True, name=self._writable())["held_by"])

    def _ref(self) -> Json:
        """The fields by which a request reads what this handle sees."""
        return {**ref_of(self._pinned), "name": self._name} if self._pinned else {"name": self._name}

    def _writable(self) -> str:
        if self._pinned:
            raise InvalidArgumentError(f"this snapshot of {self._name!r} is read-only")
        return self._name

    def __dask_tokenize__(self) -> tuple[object, ...]:
        return "flightd", *self.snapshot()._ref().values()


def _selecting(version: int | str | None) -> Json:
    return {"tag" if isinstance(version, str) else "version": version}


def format_bytes(size: float) -> str:
    """A size as people read it."""
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024 or unit == "TiB":
            break
        size /= 1024
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
