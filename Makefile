# A thin front to CMake. docs/testing.md says what each target runs.

JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Extra options for CMake, such as -DPTXGEN_WERROR=ON.
CONFIGURE ?=
# A folder of other compilers' PTX with its check.py, for the GPU kit, if there is one.
FOREIGN ?= ../shared/foreign

# Tools that could not be installed for the whole system go here.
export PATH := $(CURDIR)/build/venv/bin:$(PATH)
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all demo test test-slow test-wide test-sanitize test-threads test-newest test-models test-full gpu-kit lint format clean configure everything

BUILD = cmake --build --parallel $(JOBS) --preset
PYTHON = "$$(scripts/install-dependencies python)"
PYTEST = $(PYTHON) -m pytest
CXX_FILES = git ls-files -z -co --exclude-standard '*.cpp' '*.hpp' '*.inc' '*.cu'

all: configure
	@$(BUILD) default --target ptxgen_cli ptx_lint

demo: configure
	@$(BUILD) default --target ptxgen_demo
	@build/bin/demo

test: everything
	ctest --preset default --parallel $(JOBS)
	$(PYTEST) -m 'not slow'

test-slow: everything
	build/bin/unit_tests '[slow]'
	$(PYTEST) -m 'slow and not wide'

test-wide: everything
	$(PYTEST) -m wide

test-sanitize: configure
	cmake --preset sanitize
	$(BUILD) sanitize
	ctest --preset sanitize --parallel $(JOBS)
	PTXGEN_BUILD=build/sanitize $(PYTEST) -m 'not slow' tests/tools tests/validator/test_ptx_lint.py

test-threads: configure
	cmake --preset threads
	$(BUILD) threads
	ctest --preset threads

test-newest: configure
	test -d build/newest-libraries || \
	  micromamba create -qy -p build/newest-libraries -c conda-forge fmt cli11 catch2 libhwy
	cmake --preset newest
	$(BUILD) newest
	ctest --preset newest --parallel $(JOBS)
	PTXGEN_BUILD=build/newest $(PYTEST) -m 'not slow' tests/tools tests/validator/test_ptx_lint.py

test-models: everything
	scripts/test-models $(PYTHON)

test-full: test test-slow test-wide test-sanitize test-threads test-newest test-models

gpu-kit: everything
	@scripts/make-gpu-kit build build/gpu-kit "$(FOREIGN)"

lint: everything
	$(CXX_FILES) | xargs -0 clang-format --dry-run --Werror
	ruff check .
	ruff format --check .
	mypy
	run-clang-tidy -quiet -j $(JOBS) -p build '^$(CURDIR)/(?!build/(_deps|venv))' > build/clang-tidy.log 2>&1 || \
	  { grep -A 4 -E 'error|warning:' build/clang-tidy.log; exit 1; }

format:
	$(CXX_FILES) | xargs -0 clang-format -i
	ruff format .

clean:
	rm -rf build

configure:
	@scripts/install-dependencies build
	@cmake --preset default $(CONFIGURE)

# The package is built for the Python that runs the tests.
everything: configure
	@cmake --preset default -DPTXGEN_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON)
	@$(BUILD) default
