# Set PYTHON to use an environment of your own for the targets that set none up.
PYTHON ?= .venv/bin/python
export PYTHONPATH := $(CURDIR)/python
# Tests start many interpreters, and packages are installed without their bytecode.
unexport PYTHONDONTWRITEBYTECODE
WORKERS ?= -n 2
QEMU = qemu-aarch64-static
# pybind includes Python.h.
CGO = CGO_CPPFLAGS="-I$$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')"

.PHONY: wheels test-wheels test-emulated notices samples
.PHONY: docs figures
.PHONY: demo test bench setup setup-and-wheels setup-floors extension bindings lint test-go test-neon test-python test-floors test-gpu sanitize-gpu gpu check-generated

.venv/bin/python:
	python3 -m venv .venv

demo: .venv/bin/python
	.venv/bin/python -m pip install --quiet .
	PYTHONPATH= .venv/bin/python -c "import numpy as np; from mercer import EQ; print(repr(EQ().stretch(2)(np.linspace(0, 1, 4))))"

# These pin old NumPy and PyTorch, or need much that their layers and losses do not.
PEERS = UQpy==4.2.1 bayesian-torch==0.5.0 blitz-bayesian-pytorch==0.2.8 neuraloperator==2.0.0 tensorly
INSTALL = .venv/bin/python -m uv pip install --quiet --python .venv/bin/python
setup: .venv/bin/python
	.venv/bin/python -m pip install --quiet uv
	$(INSTALL) --reinstall-package mercer --editable '.[dev]'
	$(INSTALL) --no-deps $(PEERS)

# Downloads and single-threaded tools run beside other work. Python's tests get the machine to themselves.
# The wheels are done before lint starts, which would read the sdist's temporary copy of the source.
test:
	$(MAKE) -j2 setup-and-wheels test-go
	$(MAKE) check-generated
	RUN_NOTEBOOKS=false $(MAKE) -j2 lint setup-floors docs $(if $(shell command -v $(QEMU)),test-neon)
	$(MAKE) test-python test-floors

setup-and-wheels: setup
	$(if $(shell command -v micromamba),$(MAKE) test-wheels,@echo "test-wheels was not run: it needs micromamba")

# GPyTorch imports KeOps if it is there, which runs a compiler, so the tests go without it.
bench: setup
	$(PYTHON) -m pip install --quiet --no-compile pykeops
	$(PYTHON) tests/benchmarks/run.py $(ARGS)
	$(if $(findstring --write,$(ARGS)),$(MAKE) figures)

# The tables and pictures of README.md and docs/performance.md, from docs/performance*.csv.
figures:
	PYTHONPATH=python:tests $(PYTHON) -m benchmarks.figures

# The manual as a site, in build/site. A broken link is an error. RUN_NOTEBOOKS=false is quicker.
docs:
	NO_MKDOCS_2_WARNING=1 $(PYTHON) -m mkdocs build

# On a machine with an NVIDIA GPU: the tests, the same under compute-sanitizer, and the table of times.
gpu: test-gpu sanitize-gpu
	$(PYTHON) tests/benchmarks/gpu.py $(ARGS)

test-gpu:
	$(PYTHON) -c 'import torch; torch.cuda.init()'
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTHON) -m pytest -q $(WORKERS) \
		tests/cuda tests/frameworks/test_gpu.py tests/losses/test_cuda.py

# PyTorch's cache of memory would hide the ends of arrays.
SANITIZERS ?= memcheck racecheck initcheck synccheck
sanitize-gpu:
	for tool in $(SANITIZERS); do \
		PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $$tool --error-exitcode 1 --report-api-errors no \
			$(PYTHON) -m pytest -q $(WORKERS) tests/cuda/test_kernels.py tests/cuda/test_losses.py || exit; \
	done

extension:
	$(PYTHON) setup.py --quiet build_ext --inplace

bindings:
	$(PYTHON) pybind/generate.py

notices:
	$(PYTHON) release/notices.py

# Only while the current format version is unreleased.
samples:
	$(PYTHON) release/samples.py

GENERATED = find NOTICES.txt pybind core/internal/simd -type f -not -name '*.pyc' | sort | xargs cksum
check-generated:
	before=$$($(GENERATED)) && $(MAKE) bindings notices && go generate ./core/... && \
		{ test "$$before" = "$$($(GENERATED))" || { echo "generated files were out of date"; exit 1; }; }

lint:
	test -z "$$(gofmt -l core pybind | tee /dev/stderr)"
	$(CGO) go vet -tags python ./...
	$(CGO) go tool staticcheck -tags python ./...
	cd core/internal/simd/gen && go vet ./... && "$$(cd $(CURDIR) && go tool -n staticcheck)" ./...
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

# lint runs go vet. The slow runs take a sample of the larger tests, with -short.
GO_TEST = go test -vet=off
test-go:
	CGO_ENABLED=0 $(GO_TEST) ./core/...
	MERCER_SIMD=avx2 CGO_ENABLED=0 $(GO_TEST) -count=1 ./core/...
	MERCER_SIMD=portable CGO_ENABLED=0 $(GO_TEST) -count=1 ./core/...
	$(GO_TEST) -short -race ./core/...

# The arm64 assembly, under emulation.
test-neon:
	CGO_ENABLED=0 GOARCH=arm64 $(GO_TEST) -short -exec $(QEMU) ./core/...

# Threads that spin while they wait would starve the other worker.
test-python:
	OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4 $(PYTHON) -m pytest -q $(WORKERS)

# A sample of the tests, on the oldest versions that pyproject.toml allows.
FLOORS ?= .venv/floors
EXTRAS = autograd botorch dask gpytorch jax plot sklearn tensorflow torch
FLOOR_TESTS = $(patsubst %,tests/frameworks/test_%.py,accuracy exactness extras jax neighbours parameters) \
	tests/matrices/test_frameworks.py tests/losses/test_neighbours.py tests/losses/test_posteriors.py
setup-floors:
	$(PYTHON) -m uv venv --quiet --allow-existing --python $(PYTHON) $(FLOORS)
	$(PYTHON) -m uv pip install --quiet --python $(FLOORS) --resolution lowest-direct \
		--requirements pyproject.toml $(addprefix --extra ,$(EXTRAS)) 'pytest>=8' 'pytest-xdist>=3'
	$(PYTHON) -m uv pip install --quiet --python $(FLOORS) --no-deps $(PEERS)

test-floors: setup-floors
	OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4 $(FLOORS)/bin/python -m pytest -q $(WORKERS) $(FLOOR_TESTS)

# The wheels of all systems, from Linux. micromamba fetches each one's Python into build/.
wheels:
	$(PYTHON) release/wheels.py

test-wheels: wheels build/actionlint
	$(PYTHON) -m pytest -q release/test_wheels.py
	build/actionlint/bin/actionlint .github/workflows/*.yml

# This waits its turn: micromamba's processes share one cache, and can fail when run side by side.
build/actionlint: | wheels
	micromamba create --yes --quiet --override-channels --channel conda-forge --prefix $(CURDIR)/$@ actionlint

# The wheels for arm64 and for Windows, under qemu and Wine.
test-emulated:
	$(PYTHON) release/wheels.py linux-aarch64 win-64
	$(PYTHON) -m pytest -q $(WORKERS) release/test_emulated.py
