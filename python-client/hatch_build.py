"""The build hook that adds the flightd executable to a wheel, and its Go source to an sdist.

A source install compiles the executable for this host, and leaves it out if it cannot. With
FLIGHTD_WHEEL_PLATFORM=OS/ARCH, as `make wheel` sets it, the wheel is for that platform, also has
the Spark jars, and fails to build if anything is missing.
"""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The Linux executables are static, so they need no particular libc. Go 1.27 needs macOS 13.
PLATFORM_TAGS = {
    "linux/amd64": "manylinux_2_17_x86_64.musllinux_1_2_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64.musllinux_1_2_aarch64",
    "darwin/arm64": "macosx_13_0_arm64",
}
GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
GO_DIRECTORIES = ["cmd", "flight", "hll", "internal", "layout", "transform", "varlen"]
SDIST_GO_MODULE = "go"
JARS = ["flightd-spark-4_2.13.jar", "flightd-spark-3.5_2.12.jar"]


class BuildHook(BuildHookInterface):
    _output_directory: tempfile.TemporaryDirectory[str] | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        go_module = root / SDIST_GO_MODULE if (root / "PKG-INFO").exists() else root.parent
        if self.target_name == "sdist":
            for path in list_go_sources(go_module):
                build_data["force_include"][str(path)] = f"{SDIST_GO_MODULE}/{path.relative_to(go_module)}"
        elif version == "editable":
            return  # A compiled executable would not follow edits to the source.
        elif target := os.environ.get("FLIGHTD_WHEEL_PLATFORM"):
            for jar in JARS:
                path = go_module / "spark-connector" / "target" / jar
                build_data["force_include"][str(path)] = f"flightd/spark/jars/{jar}"
            self._add_executable(go_module, target, build_data)
        else:
            host = f"{sys.platform}/{GO_ARCHITECTURES.get(platform.machine(), platform.machine())}"
            try:
                self._add_executable(go_module, host, build_data)
            except (OSError, ValueError, subprocess.CalledProcessError) as error:
                self.app.display_warning(f"building only the client, without the flightd executable: {error}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._output_directory:
            self._output_directory.cleanup()

    def _add_executable(self, go_module: Path, target: str, build_data: dict[str, Any]) -> None:
        if target not in PLATFORM_TAGS:
            raise ValueError(f"the server does not run on {target}, only on {', '.join(PLATFORM_TAGS)}")
        goos, goarch = target.split("/")
        self._output_directory = tempfile.TemporaryDirectory()
        executable = os.path.join(self._output_directory.name, "flightd")
        subprocess.run(
            ["go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", executable, "./cmd/flightd"],
            cwd=go_module,
            env={**os.environ, "CGO_ENABLED": "0", "GOWORK": "off", "GOOS": goos, "GOARCH": goarch},
            check=True,
        )
        build_data["shared_scripts"][executable] = "flightd"
        build_data["tag"] = f"py3-none-{PLATFORM_TAGS[target]}"
        build_data["pure_python"] = False


def list_go_sources(go_module: Path) -> list[Path]:
    """Return the files that `go build ./cmd/flightd` may read, on any platform."""
    paths = [path for directory in GO_DIRECTORIES for path in (go_module / directory).rglob("*")]
    sources = [path for path in paths if path.suffix in {".go", ".s", ".h"} and not path.name.endswith("_test.go")]
    return [*sources, *(go_module / name for name in ("go.mod", "go.sum", "internal/version/VERSION"))]
