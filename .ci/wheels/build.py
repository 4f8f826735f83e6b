"""Cross-build a wheel for each platform from the sdist, with Zig's Clang and conda-forge's Python headers.

``python build.py SDIST WORK OUT [PLATFORM ...]``, in the environment that `make wheels` sets up.
"""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from typing import NamedTuple


class Platform(NamedTuple):
    zig: str
    system: str
    cpu: str
    python: str  # as sysconfig names it


# By conda's names.
PLATFORMS = {
    "linux-aarch64": Platform("aarch64-linux-gnu.2.28", "linux", "aarch64", "linux-aarch64"),
    "win-64": Platform("x86_64-windows-gnu", "windows", "x86_64", "win-amd64"),
    "linux-64": Platform("x86_64-linux-gnu.2.28", "linux", "x86_64", "linux-x86_64"),
    "osx-arm64": Platform("aarch64-macos.11.0", "darwin", "aarch64", "macosx-11.0-arm64"),
    "osx-64": Platform("x86_64-macos.11.0", "darwin", "x86_64", "macosx-11.0-x86_64"),
}


def target_python(name: str, folder: Path) -> Path:
    prefix = folder / "python"
    options = ["--platform", name, "--prefix", prefix, "--override-channels", "--channel", "conda-forge"]
    subprocess.run(["micromamba", "create", "--yes", "--quiet", *options, "python=3.11"], check=True)
    return prefix


def build_details(platform: Platform, prefix: Path) -> dict:
    """Describe the target's Python as PEP 739 does, since it cannot be run here."""
    version = {"major": 3, "minor": 11, "micro": 0, "releaselevel": "final", "serial": 0}
    is_windows = platform.system == "windows"
    suffix = ".pyd" if is_windows else ".abi3.so"
    # meson spells the PEP's dynamic_stableabi with a hyphen, and passes it to the linker.
    library = {"dynamic": str(prefix / "libs/python311.lib"), "dynamic-stableabi": str(prefix / "libs/python3.lib")}
    return {
        "schema_version": "1.0",
        "base_prefix": str(prefix),
        "platform": platform.python,
        "language": {"version": "3.11", "version_info": version},
        "implementation": {"name": "cpython", "version": version, "hexversion": 0x030B00F0, "cache_tag": "cpython-311"},
        "abi": {"flags": [], "extension_suffix": suffix, "stable_abi_suffix": suffix},
        "libpython": (library if is_windows else {}) | {"link_extensions": is_windows},
        "c_api": {"headers": str(prefix / ("include" if is_windows else "include/python3.11"))},
    }


def cross_file(platform: Platform, headers: str) -> str:
    import ziglang

    zig = str(Path(ziglang.__file__).with_name("zig"))
    return (
        f"[binaries]\nc = {[zig, 'cc', '-target', platform.zig, '-g0', '-I' + headers]}\nar = {[zig, 'ar']}\n"
        f"[host_machine]\nsystem = '{platform.system}'\ncpu_family = '{platform.cpu}'\ncpu = '{platform.cpu}'\n"
        "endian = 'little'\n"
    )


def build(name: str, sdist: Path, work: Path, out: Path) -> None:
    platform, folder = PLATFORMS[name], work / name
    with tarfile.open(sdist) as archive:
        archive.extractall(folder, filter="data")
    details = build_details(platform, target_python(name, folder))
    (folder / "details.json").write_text(json.dumps(details))
    (folder / "cross.ini").write_text(cross_file(platform, details["c_api"]["headers"]))
    arguments = [f"--cross-file={folder / 'cross.ini'}"]
    # meson refuses the details for macOS. There the target's headers suffice, since a module's name is as on Linux.
    arguments += [f"-Dpython.build_config={folder / 'details.json'}"] * (platform.system != "darwin")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", folder / sdist.name.removesuffix(".tar.gz")]
    command += ["--outdir", folder, f"-Cbuild-dir={folder / 'objects'}", *(f"-Csetup-args={x}" for x in arguments)]
    with (folder / "log.txt").open("w") as log:
        environment = os.environ | {"_PYTHON_HOST_PLATFORM": platform.python, "MACOSX_DEPLOYMENT_TARGET": "11.0"}
        if subprocess.run(command, env=environment, stdout=log, stderr=log).returncode:
            raise SystemExit(f"The build for {name} failed. See {log.name}.")
    (wheel,) = folder.glob("*.whl")
    if platform.system == "linux":
        policy = ["--plat", f"manylinux_2_28_{platform.cpu}"] if platform.cpu == os.uname().machine else []
        subprocess.run(["auditwheel", "repair", *policy, "--wheel-dir", out, wheel], check=True)
    else:
        wheel.replace(out / wheel.name)


if __name__ == "__main__":
    paths = [Path(argument).resolve() for argument in sys.argv[1:4]]
    for name in sys.argv[4:] or PLATFORMS:
        build(name, *paths)
