"""Check the macOS wheels, which cannot be run here: architecture, symbols, minimum version and signature."""

import sys
import tempfile
import zipfile
from pathlib import Path

import lief

CPUS = {"arm64": lief.MachO.Header.CPU_TYPE.ARM64, "x86_64": lief.MachO.Header.CPU_TYPE.X86_64}
SYSTEM_LIBRARIES = ("/usr/lib/libSystem.B.dylib",)


def faults(module: Path, cpu: str) -> list[str]:
    binary = lief.MachO.parse(module).at(0)
    name, version = module.name.partition(".")[0], list(binary.build_version.minos)
    # A symbol left for the loader to find anywhere must be Python's, or it would fail only on import.
    loose = [binding.symbol.name for binding in binary.bindings if binding.library is None]
    checks = {
        f"is not for {cpu}": binary.header.cpu_type == CPUS[cpu],
        "exports no PyInit": f"_PyInit_{name}" in [symbol.name for symbol in binary.exported_symbols],
        "links another library": {
            library.name for library in binary.libraries if library.command != library.TYPE.ID_DYLIB
        }
        <= {*SYSTEM_LIBRARIES},
        f"leaves these unbound: {[x for x in loose if not x.startswith(('_Py', '__Py'))]}": all(
            symbol.startswith(("_Py", "__Py")) for symbol in loose
        ),
        f"needs macOS {version}": version <= [11, 0, 0],
        "is not signed, as Arm requires": binary.has_code_signature or cpu != "arm64",
    }
    return [f"{module.name} {fault}" for fault, is_met in checks.items() if not is_met]


if __name__ == "__main__":
    lief.logging.disable()
    for wheel in (Path(path) for path in sys.argv[1:] if "macosx" in path):
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
            modules, cpu = sorted(Path(folder).rglob("*.so")), next(cpu for cpu in CPUS if cpu in wheel.name)
            if found := [fault for module in modules for fault in faults(module, cpu)] or ["no module"] * (not modules):
                sys.exit(f"{wheel.name}: {'; '.join(found)}")
            print(f"{wheel.name}: {len(modules)} modules are sound")
