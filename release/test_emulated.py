"""Running a user's first jobs from the wheels for other systems, under emulation."""

import os
import subprocess
import sys

import pytest

from wheels import HERE, LINUX_ARM, WINDOWS, ZIG, fetch

MAIN_JOB = HERE.parent / "tests/install/main_job.py"


def run(*command, **variables):
    environment = os.environ | {"PYTHONPATH": ""} | {k: str(v) for k, v in variables.items()}
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 900}
    done = subprocess.run(command, env=environment, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def site_packages(tmp_path):
    return tmp_path / "site-packages"


def install(target, platform, folder):
    # LAB is pure Python but has no wheel, and its build cannot import another system's NumPy.
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        f"--wheel-dir={folder.parent}",
        "backends",
    )
    choice = "--python-version=3.11", f"--python-platform={platform}", f"--target={folder}"
    wheels = target.wheel, *folder.parent.glob("*.whl")
    run(sys.executable, "-m", "uv", "pip", "install", *choice, *wheels)


def test_linux_on_arm64_with_the_oldest_glibc(site_packages):
    install(LINUX_ARM, "aarch64-manylinux_2_28", site_packages)
    glibc = LINUX_ARM.python.with_name("glibc-aarch64")
    fetch(LINUX_ARM, glibc, "sysroot_linux-aarch64=2.28")
    qemu = "qemu-aarch64-static", "-L", glibc / "aarch64-conda-linux-gnu/sysroot"
    output = run(*qemu, LINUX_ARM.python / "bin/python", MAIN_JOB, PYTHONPATH=site_packages)
    assert "ran on Linux aarch64" in output


def test_windows(site_packages, tmp_path):
    install(WINDOWS, "windows", site_packages)
    wine = {
        "WINEPREFIX": tmp_path / "wine",
        "WINEDEBUG": "-all",
        # NumPy needs more of the C library than Wine has. Microsoft's comes with this Python.
        "WINEDLLOVERRIDES": "ucrtbase=n,b",
        "WINEPATH": WINDOWS.python / "Library/bin",
    }
    run("wine", "winecfg", "-v", "win10", **wine)
    library = tmp_path / "wine/drive_c/windows/system32/bcryptprimitives.dll"
    if not library.exists():
        compiler = ZIG, "cc", "-O2", "-target", WINDOWS.zig
        run(*compiler, "-shared", "-o", library, HERE / "process_prng.c")
    output = run("wine", WINDOWS.python / "python.exe", MAIN_JOB, PYTHONPATH=site_packages, **wine)
    assert "ran on Windows" in output
