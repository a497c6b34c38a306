# A thin front to CMake. docs/testing.md says what each target runs.

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Extra options for CMake, such as -DPTXGEN_WERROR=ON.
CONFIGURE ?=
# Where `make install` puts things, if not in /usr/local.
PREFIX ?=
# A folder of other compilers' PTX with its check.py, for the GPU kit, if there is one.
FOREIGN ?= ../shared/foreign
# Likewise, a folder with a checks.py to run beside the kit's checks, and a decode.cu to time.
GPU_EXTRAS ?= ../shared/gpu
# Options for `make bench`, such as --rounds 5.
BENCH ?=
# What `make fuzz` runs, and for how many seconds each.
FUZZ_TARGETS ?= parse lint interpret translate npy cache tuning
FUZZ_SECONDS ?= 600

# Tools that could not be installed for the whole system go here.
export PATH := $(CURDIR)/build/venv/bin:$(PATH)
# Lets another copy of the sources share this one's ccache entries.
export CCACHE_BASEDIR ?= $(CURDIR)
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all demo test test-slow test-wide test-sanitize test-threads test-neon test-newest test-tritons test-cute test-numba test-models test-packaging test-full fuzz bench install package gpu-kit lint format clean configure everything

BUILD = cmake --build --parallel $(JOBS) --preset
PYTHON = "$$(scripts/install-dependencies python)"
PYTEST = $(PYTHON) -m pytest
PYTEST_ON_ALL_CORES = $(PYTEST) --numprocesses $(JOBS) --dist worksteal
# The sanitizers need more address space than the tests of limits allow.
TOOL_TESTS = tests/tools tests/validator/test_ptx_lint.py tests/validator/test_saved_ptx.py \
  --ignore tests/tools/test_size_limits.py
CXX_FILES = git ls-files -z -co --exclude-standard '*.cpp' '*.hpp' '*.inc' '*.cu'

all: configure
	@$(BUILD) default --target ptxgen_cli ptx_lint ptxgen_stand_in

install: all
	cmake --install build --strip $(if $(PREFIX),--prefix "$(PREFIX)")

package: all
	cpack --config build/CPackConfig.cmake -B build/packages

demo: configure
	@$(BUILD) default --target ptxgen_demo
	@build/bin/demo

test: everything
	ctest --preset default --parallel $(JOBS)
	$(PYTEST_ON_ALL_CORES) -m 'not slow and not packaging'

test-slow: everything
	build/bin/unit_tests '[slow]'
	$(PYTEST_ON_ALL_CORES) -m 'slow and not wide'

# A file's tests stay together, since they leave out the kernels that the others have seen.
test-wide: everything
	$(PYTEST_ON_ALL_CORES) --dist loadfile -m wide

test-sanitize: configure
	cmake --preset sanitize
	$(BUILD) sanitize
	ctest --preset sanitize --parallel $(JOBS)
	PTXGEN_BUILD=build/sanitize $(PYTEST_ON_ALL_CORES) -m 'not slow and not sweep' $(TOOL_TESTS)

test-threads: configure
	cmake --preset threads
	$(BUILD) threads
	ctest --preset threads

test-neon: configure
	scripts/install-dependencies --apt g++-aarch64-linux-gnu qemu-user
	cmake --preset neon
	$(BUILD) neon
	ctest --preset neon

test-newest: configure
	test -d build/newest-libraries || \
	  micromamba create -qy -p build/newest-libraries -c conda-forge fmt cli11 catch2 libhwy nlohmann_json
	cmake --preset newest
	$(BUILD) newest
	ctest --preset newest --parallel $(JOBS)
	PTXGEN_BUILD=build/newest $(PYTEST_ON_ALL_CORES) -m 'not slow' $(TOOL_TESTS)

# The newest Triton is put ahead of any that the tests' Python has.
test-tritons: everything
	$(PYTHON) -m pip install -q --upgrade --no-deps --target build/newest-triton triton
	PYTHONPATH=$(CURDIR)/build/newest-triton $(PYTEST) tests/python/test_run_triton.py

# CuTe DSL has a package called cutlass, as CUTLASS's headers do, so it is kept apart from those.
test-cute: all
	$(PYTHON) -m venv build/cute-venv
	build/cute-venv/bin/python -m pip install -q nvidia-cutlass-dsl==4.9.1 ml_dtypes pytest
	build/cute-venv/bin/python -c 'import cutlass'
	build/cute-venv/bin/python -m pytest tests/foreign/test_blackwell_cute.py

# numba-cuda takes effect through a .pth file, so it needs an environment of its own. It uses
# names that NumPy 2.5 dropped.
test-numba: all
	$(PYTHON) -m venv build/numba-venv
	build/numba-venv/bin/python -m pip install -q --upgrade 'numba-cuda[cu13]' 'numpy<2.5' pytest
	build/numba-venv/bin/python -m pytest tests/tools/test_numba.py

test-models: everything
	scripts/test-models

test-packaging: everything
	$(PYTEST) -m packaging tests/packaging

test-full: test test-slow test-wide test-sanitize test-threads test-neon test-newest test-tritons test-cute test-numba test-models test-packaging

fuzz:
	@scripts/install-dependencies build
	cmake --preset fuzz -DPTXGEN_FUZZ_SECONDS=$(FUZZ_SECONDS)
	$(BUILD) fuzz --target $(FUZZ_TARGETS:%=fuzz_%)
	cmake --build --preset fuzz --target $(FUZZ_TARGETS:%=run_%)

bench: everything
	@$(PYTHON) bench/cpu_table.py $(BENCH)

gpu-kit: everything
	@PYTHON=$(PYTHON) scripts/make-gpu-kit build build/gpu-kit "$(FOREIGN)" "$(GPU_EXTRAS)"

lint: everything
	$(CXX_FILES) | xargs -0 clang-format --dry-run --Werror
	ruff check .
	ruff format --check .
	mypy
	$(PYTHON) scripts/tidy.py build "$$(scripts/install-dependencies clang)" --jobs $(JOBS)

format:
	$(CXX_FILES) | xargs -0 clang-format -i
	ruff format .

clean:
	rm -rf build

configure:
	@scripts/install-dependencies build
	@cmake --preset default $(CONFIGURE)

# The package is built for the Python that runs the tests. -U forgets any other's headers.
everything: configure
	@cmake --preset default -U '_Python_*' -DPTXGEN_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON)
	@$(BUILD) default
