"""What the wheels of wheels.py hold, export and need.

Linkers for Linux and macOS leave Python's symbols undefined, and so any misspelt one too.
"""

import json
import platform
import re
import subprocess
import sys
import zipfile
from email import message_from_bytes

import lief
import pytest

from wheels import HERE, LINUX, LINUX_ARM, MACOS, TARGETS, WINDOWS

# Python calls the first, and threadpoolctl knows the library by the second.
EXPORTS = {"PyInit__core", "mercer_run_compiled"}

every_target = pytest.mark.parametrize("target", TARGETS.values(), ids=list(TARGETS))


def extension(target, folder):
    name = "mercer/_core.pyd" if target is WINDOWS else "mercer/_core.abi3.so"
    with zipfile.ZipFile(target.wheel) as wheel:
        assert [file for file in wheel.namelist() if "/_core." in file] == [name]
        return wheel.extract(name, folder)


def names(symbols):
    return {symbol.name for symbol in symbols}


def stable_abi():
    """Windows has a library that exports exactly this."""
    return names(lief.PE.parse(str(WINDOWS.python / "python3.dll")).exported_functions)


@pytest.mark.parametrize("target", [LINUX, LINUX_ARM], ids=["x86-64", "arm64"])
def test_linux(target, tmp_path):
    library = lief.ELF.parse(extension(target, tmp_path))
    assert library.header.machine_type.name == ("X86_64" if target is LINUX else "AARCH64")
    assert names(library.exported_functions) >= EXPORTS
    needed = [s for s in library.dynamic_symbols if s.shndx == 0 and s.binding.name == "GLOBAL"]
    # glibc's symbols have versions, which auditwheel checks.
    others = names(s for s in needed if not s.symbol_version.has_auxiliary_version)
    assert "PyModule_Create2" in others and others <= stable_abi()

    command = sys.executable, "-m", "auditwheel", "show", "--json", target.wheel
    report = json.loads(subprocess.check_output(command))
    assert int(re.match(r"manylinux_2_(\d+)", report["overall_tag"])[1]) <= 28
    assert not report["external_libs"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it is for another processor")
def test_the_wheel_for_this_machine_runs(tmp_path):
    with zipfile.ZipFile(LINUX.wheel) as wheel:
        wheel.extractall(tmp_path / "site-packages")
    command = sys.executable, HERE.parent / "tests/install/main_job.py"
    output = subprocess.check_output(command, env={"PYTHONPATH": str(tmp_path / "site-packages")})
    assert b"ran on Linux" in output


def test_macos(tmp_path):
    library = lief.MachO.parse(extension(MACOS, tmp_path)).at(0)
    assert library.header.cpu_type.name == "ARM64"
    assert library.build_version.minos[:2] == [12, 0]
    # Apple's processors load nothing that is unsigned.
    assert library.has_code_signature
    assert {name[1:] for name in names(library.exported_symbols)} >= EXPORTS
    assert all(
        name.startswith(("/usr/lib/", "/System/", "_core")) for name in names(library.libraries)
    )
    unplaced = {bound.symbol.name[1:] for bound in library.bindings if not bound.has_library}
    assert "PyModule_Create2" in unplaced and unplaced <= stable_abi()


def test_windows(tmp_path):
    library = lief.PE.parse(extension(WINDOWS, tmp_path))
    assert library.header.machine.name == "AMD64"
    assert names(library.exported_functions) >= EXPORTS
    imports = {dll.name.lower(): names(dll.entries) for dll in library.imports}
    assert {"PyModule_Create2"} < imports.pop("python3.dll") <= stable_abi()
    assert all(name == "kernel32.dll" or name.startswith("api-ms-win-") for name in imports)


@every_target
def test_metadata_and_notices(target):
    assert "-cp311-abi3-" in target.wheel.name
    with zipfile.ZipFile(target.wheel) as wheel:
        about = {name.split("-info/")[-1]: wheel.read(name) for name in wheel.namelist()}
    assert message_from_bytes(about["METADATA"])["License-Expression"] == "MIT"
    for name in "LICENSE", "NOTICES.txt":
        assert about[f"licenses/{name}"] == (HERE.parent / name).read_bytes()


@every_target
def test_every_linked_module_has_a_notice(target, tmp_path):
    built = subprocess.check_output(["go", "version", "-m", extension(target, tmp_path)], text=True)
    linked = set(re.findall(r"\tdep\t(\S+)", built))
    noticed = re.findall(r"(?m)^(\S+): LICENSE", (HERE.parent / "NOTICES.txt").read_text())
    assert "gonum.org/v1/gonum" in linked and linked <= set(noticed)
