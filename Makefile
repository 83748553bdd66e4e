# The front door to CMake and the scripts. `make` needs no .NET.
PYTHON := /usr/bin/python3
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 300
SOAK_CYCLES ?= 1000
TARGETS := $(filter-out callbacks,$(notdir $(patsubst %/,%,$(dir $(wildcard tests/targets/*/*.csproj)))))
PREFIX ?= /usr/local
DIST ?= build/dist
NATIVE := $(patsubst armv%,armv7,$(shell uname -m))
ARM := aarch64 armv7
# The other processors that `dist` builds for, which takes Debian on x86-64; and those that `install` finds built.
CROSS ?= $(if $(and $(filter x86_64,$(NATIVE)),$(shell grep -sx ID=debian /etc/os-release)),$(ARM))
BUILT := $(patsubst build/%/heapwhy,%,$(wildcard $(patsubst %,build/%/heapwhy,$(filter-out $(NATIVE),x86_64 $(ARM)))))
executables = $(foreach cpu,$1,$(cpu)=build/$(cpu)/heapwhy)
MAKEFLAGS += --no-print-directory

.PHONY: all $(ARM) install uninstall dist sanitize targets runtimes deps demo test test-slow test-arm soak fuzz lint format bench clean

all: build/build.ninja
	@ninja -C build -j$(JOBS)

$(ARM): %: build/%/build.ninja
	@ninja -C build/$@ -j$(JOBS)

$(ARM:%=build/%/build.ninja): build/%/build.ninja:
	@scripts/install-packages build $*
	libraries=$$(scripts/fetch-arm libraries $*) && \
		cmake -G Ninja -B build/$* -DHEAPWHY_CPU=$* -DHEAPWHY_LIBRARIES="$$libraries"

install: all $(filter $(ARM),$(BUILT))
	@scripts/install "$(DESTDIR)$(PREFIX)" build/heapwhy $(call executables,$(BUILT))

uninstall:
	@scripts/install --remove "$(DESTDIR)$(PREFIX)"

dist: all $(CROSS)
	@scripts/dist "$(DIST)" $(NATIVE)=build/heapwhy $(call executables,$(CROSS))

sanitize: build/sanitize/build.ninja
	@ninja -C build/sanitize -j$(JOBS)

build/build.ninja:
	cmake -G Ninja -B build

build/sanitize/build.ninja:
	cmake -G Ninja -B build/sanitize -DHEAPWHY_SANITIZE=ON

targets: $(foreach name,$(TARGETS),build/targets/$(name)/$(name).dll)

.SECONDEXPANSION:
build/targets/%.dll: tests/targets/Directory.Build.props tests/targets/Pace.cs $$(shell find tests/targets/$$(*D) -type f)
	@scripts/build-target $(*D)

runtimes:
	@for major in 6 8 9 10; do scripts/fetch runtime $$major >/dev/null || exit; done

deps:
	@scripts/install-packages build test

demo:
	@scripts/install-packages build
	@scripts/fetch sdk >/dev/null
	@$(MAKE) all build/targets/webapi/webapi.dll
	@scripts/demo

test: deps
	@$(MAKE) runtimes
	@$(MAKE) -j$(JOBS) targets
	@$(MAKE) all sanitize
	@scripts/test

test-slow: deps
	@$(MAKE) all runtimes targets
	$(PYTHON) -m pytest --numprocesses 2 --dist loadfile -m slow

test-arm: deps
	@scripts/install-packages $(ARM) qemu
	@$(MAKE) -j$(JOBS) targets build/targets/callbacks/callbacks.dll
	@for goal in all $(ARM); do $(MAKE) $$goal || exit; done
	$(PYTHON) -m pytest tests/arm

soak: deps
	@$(MAKE) all runtimes build/targets/churn/churn.dll
	HEAPWHY_SOAK_CYCLES=$(SOAK_CYCLES) $(PYTHON) -m pytest --numprocesses $(JOBS) -m slow tests/e2e/test_soak.py

fuzz: deps
	@JOBS=$(JOBS) scripts/fuzz --seconds $(FUZZ_SECONDS)

lint: build/sanitize/build.ninja
	@scripts/lint

format:
	@scripts/lint --fix

bench: deps
	@scripts/install-packages bench
	@$(MAKE) all runtimes build/targets/bigheap/bigheap.dll
	$(PYTHON) bench/run.py

clean:
	rm -rf build
