PYTHON ?= python3
BIN := .venv/bin

# lpfuzz and its tests start Python many times, and each would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: fuzz quick test lint

fuzz: .venv/installed
	$(BIN)/lpfuzz --minutes 2
	$(BIN)/lpfuzz findings

# doctor fetches qemu on first use, which is better done once than by every test process.
# The tests of a file share campaigns, so each file stays in one process.
# -rfEs prints why a test was skipped, such as for want of Chromium.
test: .venv/installed
	$(BIN)/lpfuzz doctor
	$(BIN)/pytest --quiet --numprocesses auto --dist loadfile -rfEs

# Those files of the suite that run no campaign.
QUICK := composites flags freedoms generator importer interest layout reference renaming sharpness signatures
quick: .venv/installed
	$(BIN)/pytest --quiet --numprocesses auto $(QUICK:%=tests/test_%.py)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

.venv/installed: pyproject.toml tested-versions.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "lpfuzz needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(PIP_FLAGS) --constraint tested-versions.txt --editable '.[test,lint,torch,cluster,onnx]'
	touch $@
