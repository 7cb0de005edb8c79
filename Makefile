VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint

demo: $(INSTALLED)
	$(BIN)/deltaks scf examples/CsPbI3.cif --method pbe
	$(BIN)/deltaks scf examples/CsPbI3.cif

# One thread for each worker: torch crawls when there are more threads than cores.
# glibc otherwise gives each large array back to the system, and takes as long to get it again.
KEEP_MEMORY = MALLOC_MMAP_THRESHOLD_=1073741824 MALLOC_TRIM_THRESHOLD_=1073741824

test: $(INSTALLED)
	OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(KEEP_MEMORY) $(BIN)/pytest -n 2 --dist loadfile

# mypy cannot follow setuptools' package-dir mapping, so it reads an installed copy.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/typed .
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p deltaks

IS_RIGHT := -c 'import sys; sys.exit(not sys.version.startswith("$(VERSION)."))' 2>/dev/null

# An environment of another Python is made anew.
$(INSTALLED): pyproject.toml .python-version
	@$(BIN)/python $(IS_RIGHT) || $(PYTHON) $(IS_RIGHT) || \
		{ echo "deltaks needs Python $(VERSION): install python$(VERSION), or run make PYTHON=/path/to/it" >&2; exit 1; }
	@$(BIN)/python $(IS_RIGHT) || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
