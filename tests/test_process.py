"""Mercer follows the settings of the process that imports it, and leaves them alone."""

import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mercer

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and affinity")


def python(script, **environment):
    inherited = {k: v for k, v in os.environ.items() if k not in ("OMP_NUM_THREADS", "MERCER_SIMD")}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=inherited | environment, text=True, timeout=120)


def test_variables_set_in_python_count():
    script = """
import os
os.environ.update(OMP_NUM_THREADS="5", MERCER_SIMD="portable")
import mercer
print(mercer.get_num_threads(), mercer._runtime.extension.go.InstructionSet())
"""
    assert python(script, OMP_NUM_THREADS="3") == "5 portable\n"


def test_threadpoolctl_limits_the_threads():
    before = mercer.get_num_threads()
    with threadpool_limits(1):
        assert mercer._runtime.extension.go.NumThreads() == 1
        with threadpool_limits(3, user_api="mercer"):
            pools = [pool for pool in threadpool_info() if pool["user_api"] == "mercer"]
            assert [pool["num_threads"] for pool in pools] == [3]
    assert mercer.get_num_threads() == before


@on_linux
def test_the_limit_on_open_files_stays_in_parent_and_child():
    script = """
import os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 512))
import mercer
if os.fork():
    os.wait()
mercer.EQ()([1.0])
print(resource.getrlimit(resource.RLIMIT_NOFILE), flush=True)
"""
    assert python(script) == "(256, 512)\n" * 2


@on_linux
def test_an_openmp_runtime_that_pins_the_main_thread_does_not_pin_ours():
    script = """
import os
import sklearn
pinned, others = os.sched_getaffinity(0), set(os.listdir("/proc/self/task"))
import mercer
ours = set(os.listdir("/proc/self/task")) - others
print(len(pinned), os.sched_getaffinity(0) == pinned, mercer.get_num_threads())
print(min(len(os.sched_getaffinity(int(thread))) for thread in ours))
"""
    usual = python("import mercer; print(mercer.get_num_threads())")
    assert python(script, OMP_PROC_BIND="true") == f"1 True {usual}{len(os.sched_getaffinity(0))}\n"
