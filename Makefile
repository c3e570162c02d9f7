# Each target first sets up what it needs, in a virtual environment of its own.
PYTHON ?= python3
VENV ?= .venv
TORCH ?= 2.13.0
# The release that comes with that one of torch.
TRITON = $(if $(filter 2.13.%,$(TORCH)),3.7.1,3.8.0)
# Its wheels need a CUDA build of torch, which our 2.13 may not be.
VISION = $(if $(filter 2.13.%,$(TORCH)),,torchvision)
BIN := $(VENV)/bin
# Many tests wait for one thread, in an import or a compiler, so two files run at a time.
PYTEST = $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup
CXX_FILES = $(shell find csrc tests benchmarks examples mapdevice_tools -name '*.c' -o -name '*.cpp' -o -name '*.h')

.PHONY: demo build test test-full test-compiler bench pages docs survey lint format wheel clean

demo: build
	@$(BIN)/python examples/train_gpt.py

# The libraries are built before pip is called, because pip would hide the progress. An
# egg-info that a wheel's build has left would hide new entry points.
build: $(VENV)/.requirements-dev
	@$(BIN)/python -m builder
	@test $(BIN)/mapdevice -nt pyproject.toml -a $(BIN)/mapdevice -nt $< || \
		{ rm -rf mapdevice.egg-info; \
		$(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --editable .; }

test: build $(VENV)/.requirements-libraries
	$(PYTEST)

test-full: build $(VENV)/.requirements-libraries $(VENV)/.requirements-docs
	$(PYTEST) --full

# These lean on PyTorch's private interfaces, so they are the first to fail on another release.
# Those of torchvision's ops can run only there.
test-compiler: build
	$(PYTEST) --share tests/compiler tests/disguise/as_cuda tests/disguise/test_table.py \
		tests/kernels/detection \
		tests/disguise/cards/test_inside.py::test_the_rules_and_the_memory_of_an_h100

# A peer that cannot be installed is named in the results, and left out.
bench: build
	-$(MAKE) $(VENV)/.requirements-bench
	$(BIN)/python -m benchmarks --page docs/run/performance.md
	$(BIN)/python -m benchmarks.figures

# The pages that are generated, and committed so that they can be read in the repository.
pages: build
	$(BIN)/python -m codegen
	$(BIN)/python -m manual
	$(BIN)/python -m book
	$(BIN)/python -m benchmarks.figures

# From nothing each time, since Sphinx warns only of the pages that it reads again.
docs: pages $(VENV)/.requirements-docs
	@rm -rf site
	$(BIN)/python -m sphinx --quiet --fail-on-warning --conf-dir manual docs site
	@echo "Open site/index.html"

# Run it with TORCH=2.14.1 and a VENV of its own: these libraries need a CUDA build of torch.
survey: build $(VENV)/.requirements-libraries
	$(BIN)/python -m pip install torch==$(TORCH) --requirement tests/survey/requirements.txt
	$(BIN)/python tests/survey/run.py

lint: $(VENV)/.requirements-dev $(VENV)/.requirements-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)
	$(BIN)/mypy

format: $(VENV)/.requirements-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CXX_FILES)

# A wheel may travel to other processors, so it gets the kernels for all of them.
wheel: $(VENV)/.requirements-dev
	MAPDEV_BUILD_ISAS=all $(BIN)/python -m pip wheel --no-build-isolation --no-deps --wheel-dir dist .

clean:
	rm -rf build site compile_commands.json dist mapdevice.egg-info mapdevice/lib mapdevice/*.so mapdevice/*/*.so

$(VENV)/.torch-$(TORCH): | $(BIN)/pip
	$(BIN)/python -m pip install torch==$(TORCH) triton==$(TRITON) $(VISION)
	@rm -f $(VENV)/.torch-* && touch $@

# They depend on torch, and would bring another version if ours were not there first.
$(VENV)/.requirements-dev: $(VENV)/.torch-$(TORCH)
$(VENV)/.requirements-libraries $(VENV)/.requirements-bench: $(VENV)/.requirements-dev

$(VENV)/.requirements-%: requirements-%.txt | $(BIN)/pip
	$(BIN)/python -m pip install --requirement requirements-$*.txt
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
