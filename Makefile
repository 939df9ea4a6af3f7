# A thin front for CMake. Each target installs the Debian or Ubuntu packages that it lacks, and says so.
JOBS ?= $(shell nproc)
VENV ?= build/venv
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
BENCH_FLAGS ?=
DATA ?= data
SIZE ?= quick
REPRODUCE_FLAGS ?=
FUZZ_SECONDS ?= 600
FUZZ_TARGETS ?=
SOAK_SECONDS ?= 1200
TARGET = native
TEXT = OFF
THREADS = ON
LINUX = ON
DEMO_MODEL := sentence-transformers/all-MiniLM-L6-v2
C_FILES = $(shell find include src tests examples reproduce -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')

# The references are compiled as they are first imported. With this set, every process would do that again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: all board install wheel reproduce demo test test-native test-build test-boards test-c test-reference test-sanitized \
    lint format fuzz soak bench gpu-check clean

all:
	@tools/packages.sh build
	@test -f build/CMakeCache.txt || cmake -S . -B build -G Ninja --log-level=WARNING $(CMAKE_FLAGS)
	@cmake --build build -j $(JOBS)

# The minimal run-time and its static programs, in build/TARGET. docs/boards.md has the options.
BOARD_native :=
BOARD_clang := -DCMAKE_C_COMPILER=clang
BOARD_musl := -DCMAKE_C_COMPILER=musl-gcc
BOARD_aarch64 := --toolchain cmake/toolchains/aarch64.cmake -DCMAKE_PREFIX_PATH=$(abspath build/aarch64/libraries/usr)
BOARD_FOLDER = build/$(TARGET)

board:
	$(if $(filter undefined,$(origin BOARD_$(TARGET))),$(error TARGET is native, clang, musl or aarch64))
	@tools/packages.sh board $(TARGET) $(if $(filter ON,$(TEXT)),text)
	$(if $(filter aarch64-ON,$(TARGET)-$(TEXT)),tools/arm64_libraries.sh build/aarch64/libraries)
	cmake -S . -B $(BOARD_FOLDER) -G Ninja --log-level=WARNING --no-warn-unused-cli -DUNFLIP_MINIMAL=ON $(BOARD_$(TARGET)) \
	    -DUNFLIP_TEXT=$(TEXT) -DUNFLIP_THREADS=$(THREADS) -DUNFLIP_LINUX=$(LINUX) $(CMAKE_FLAGS)
	cmake --build $(BOARD_FOLDER) -j $(JOBS)

install: all
	cmake --install build --prefix $(abspath $(PREFIX))

wheel: $(VENV)/.installed
	@tools/packages.sh build
	$(VENV)/bin/python tools/make_wheel.py dist

reproduce: all $(VENV)/.installed
	@tools/packages.sh reproduce
	reproduce/run.sh "$(DATA)" --size "$(SIZE)" --python $(VENV)/bin/python $(REPRODUCE_FLAGS)

demo: all
	build/unflip scan $(DEMO_MODEL) --data examples/texts.txt --by role,bit --bits 20-31 --protect none,repair

# The references take minutes to install on one processor, so the C tests run meanwhile. The linters fill the
# gaps that the reference tests leave.
test:
	@tools/packages.sh build test python clang musl aarch64
	$(MAKE) -j 2 $(VENV)/.installed test-native
	$(MAKE) -j 2 lint test-reference

test-native: test-c
	$(MAKE) test-sanitized test-boards

test-build:
	@tools/packages.sh build test
	cmake -S . -B build -G Ninja --log-level=WARNING -DUNFLIP_TESTS=ON -DUNFLIP_WERROR=ON $(CMAKE_FLAGS)
	cmake --build build -j $(JOBS)

# Between them, each option is on once and off once.
test-boards: TESTED := board CMAKE_FLAGS="-DUNFLIP_TESTS=ON -DUNFLIP_WERROR=ON $(CMAKE_FLAGS)"
test-boards:
	$(MAKE) $(TESTED) TARGET=aarch64 BOARD_FOLDER=build/boards/aarch64
	$(MAKE) $(TESTED) TARGET=clang BOARD_FOLDER=build/boards/clang TEXT=ON
	$(MAKE) $(TESTED) TARGET=musl BOARD_FOLDER=build/boards/musl THREADS=OFF LINUX=OFF

test-c: test-build
	ctest --test-dir build -j $(JOBS) --output-on-failure

test-sanitized:
	@tools/packages.sh build test
	cmake -S . -B build/sanitized -G Ninja --log-level=WARNING -DUNFLIP_TESTS=ON -DUNFLIP_WERROR=ON \
	    -DUNFLIP_SANITIZE=address,undefined $(CMAKE_FLAGS)
	cmake --build build/sanitized -j $(JOBS) --target unit_tests
	UNFLIP_CASES=3 ctest --test-dir build/sanitized -j $(JOBS) --output-on-failure

test-reference: test-build test-boards $(VENV)/.installed
	$(VENV)/bin/pytest -q -n $(JOBS) --dist loadfile

lint: test-build test-boards $(VENV)/.installed
	$(VENV)/bin/clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/python tools/check_folders.py
	nice $(VENV)/bin/python tools/tidy.py $(JOBS) build build/boards/clang build/boards/musl

format: $(VENV)/.installed
	$(VENV)/bin/clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format

fuzz: $(VENV)/.installed
	@tools/packages.sh build test fuzz
	cmake -S . -B build/fuzz -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER=clang -DUNFLIP_TESTS=ON \
	    -DUNFLIP_SANITIZE=address,undefined,fuzzer-no-link $(CMAKE_FLAGS)
	cmake --build build/fuzz -j $(JOBS) --target fuzzers unflip
	tests/fuzz/run.sh build/fuzz $(VENV)/bin/python $(FUZZ_SECONDS) $(FUZZ_TARGETS)

soak: test-build
	build/tests/test_sharing $(SOAK_SECONDS) $(DEMO_MODEL)

gpu-check: test-build
	@test -f build/lib/libunflip_cuda.so || { echo "make gpu-check needs nvcc on the PATH" >&2; exit 1; }
	cmake --build build --target cuda_cases
	@tools/gpu_bundle.sh build

bench: all $(VENV)/.installed
	bench/install.sh $(VENV)
	$(VENV)/bin/python -m bench $(BENCH_FLAGS)

$(VENV)/.installed: tests/requirements.txt
	@tools/packages.sh python
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile -r tests/requirements.txt
	@touch $@

clean:
	rm -rf build
