"""Recognising other libraries' objects, without importing those libraries."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import numpy.typing as npt


def is_a(value: object, library: str, *names: str) -> bool:
    """Whether `value` is of a class of that library: any of them, or one with one of `names`."""
    return descends(type(value), library, *names)


def descends(kind: type, library: str, *names: str) -> bool:
    """As `is_a`, for a class."""
    return any(
        str(base.__module__).partition(".")[0] == library and (not names or base.__name__ in names)
        for base in kind.__mro__
    )


def classes_in(values: Collection[Any]) -> set[type]:
    """The classes of `values`, and of all that lists, tuples and dicts among them hold."""
    found = set(map(type, values))
    nested = {kind for kind in found if issubclass(kind, list | tuple | Mapping)}
    if nested:
        inner = (v.values() if isinstance(v, Mapping) else v for v in values if type(v) in nested)
        found |= classes_in(list(itertools.chain.from_iterable(inner)))
    return found


def tensor_cells(tensor: Any) -> npt.NDArray[Any]:
    """The values of a PyTorch tensor on any device. Floats that NumPy lacks widen to float32, which is exact."""
    if tensor.is_floating_point() and str(tensor.dtype) not in ("torch.float16", "torch.float64"):
        tensor = tensor.float()
    cells: npt.NDArray[Any] = tensor.numpy(force=True)
    return cells
