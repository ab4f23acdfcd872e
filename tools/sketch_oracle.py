"""HLL sketches as Apache DataSketches' Java library makes and reads them, for the tests and the benchmarks."""

import functools
import struct
import subprocess
from base64 import b64decode, b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).with_name("datasketches")
HLL_TYPES = ["HLL_4", "HLL_6", "HLL_8"]


@dataclass(frozen=True)
class Sketch:
    """A sketch's two serial forms, and what DataSketches reports of it."""

    compact: bytes
    updatable: bytes
    estimate: float
    lg_k: int


def build_sketch(items: Iterable[int | float | str], lg_k: int = 12, hll_type: str = "HLL_8") -> Sketch:
    """The sketch of `items`."""
    return _send_request("build", str(lg_k), hll_type, *map(_encode_item, items))


def union_sketches(serialized: Iterable[bytes], lg_k: int = 12) -> Sketch:
    """The union of serialized sketches, as HLL_8."""
    return _send_request("union", str(lg_k), *(b64encode(sketch).decode() for sketch in serialized))


def read_sketch(serialized: bytes) -> Sketch:
    """Deserialize a sketch."""
    return _send_request("read", b64encode(serialized).decode())


def _encode_item(item: int | float | str) -> str:
    if isinstance(item, str):
        return f"s{b64encode(item.encode()).decode()}"
    return f"f{struct.unpack('q', struct.pack('d', item))[0]}" if isinstance(item, float) else f"i{item}"


@functools.cache
def _start_oracle() -> subprocess.Popen[str]:
    """Start the JVM, which exits when this process does."""
    subprocess.run(["mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies"], cwd=PROJECT, check=True)
    command = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", "target/dependency/*", "Oracle.java"]
    return subprocess.Popen(command, cwd=PROJECT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def _send_request(*words: str) -> Sketch:
    oracle = _start_oracle()
    assert oracle.stdin and oracle.stdout
    print(*words, file=oracle.stdin, flush=True)
    if not (reply := oracle.stdout.readline()):
        _start_oracle.cache_clear()
        raise RuntimeError(f"DataSketches failed on {words[0]!r}; its exception is on standard error")
    compact, updatable, estimate, lg_k = reply.split()
    return Sketch(b64decode(compact), b64decode(updatable), float(estimate), int(lg_k))
