# The redirection makes GNU make before 4.3 use a shell, where `command` is built in.
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(if $(shell command -v $(tool) 2>/dev/null),$(tool))))
PYTHON ?= python$(shell cat .python-version)

BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --root-user-action=ignore --constraint envs/pins.txt
# pip prefers a build such as 2.16.0+cpu to PyPI's 2.16.0.
ifneq ($(TORCH_INDEX),)
export PIP_EXTRA_INDEX_URL += $(TORCH_INDEX)
endif

.PHONY: reproduce env env-images env-slurm test lint test-unit test-workflow test-slurm bench

reproduce: env
	@$(BIN)/equisurv reproduce $(ARGS)

env: .venv/.core

env-images: .venv/.images

env-slurm: env
	$(PIP) snakemake-executor-plugin-slurm

test: lint test-unit test-workflow

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	PATH="$(CURDIR)/$(BIN):$$PATH" snakefmt --check Snakefile workflow

test-unit: .venv/.test
	$(BIN)/python -m pytest -q -n 2 -m "not workflow"

test-workflow: .venv/.test
	$(BIN)/python -m pytest -q -n 2 --dist loadfile -m workflow

test-slurm: .venv/.test env-slurm
	tests/slurm/run.sh

bench: .venv/.test
	$(PIP) pycox==0.3.0
	$(BIN)/python benchmarks/run.py $(ARGS)

.venv/.core: envs/core.yaml envs/pins.txt pyproject.toml
	@if [ -e .venv ] && [ ! -e .venv.ours ]; then echo "This needs the name .venv. Move yours away."; exit 1; fi
	@touch .venv.ours
	rm -rf .venv
	@[ "$(TORCH_INDEX)$$(uname)" != Linux ] || \
		echo "PyPI's torch brings gigabytes of CUDA. To skip them, pass PyTorch's CPU index as TORCH_INDEX."
ifeq ($(CONDA),)
	@echo "No micromamba, mamba or conda: building a plain virtual environment."
	@echo "Without R, pseudo values come from the built-in engine, which gives the same numbers."
	$(PYTHON) -m venv .venv
else
	@echo "Building .venv/ with $(CONDA). This takes a few minutes, once."
	$(CONDA) env create --quiet --yes --prefix "$(CURDIR)/.venv" --file envs/core.yaml
endif
	$(PIP) --editable .
	@touch $@

.venv/.images: .venv/.core
	$(PIP) --editable ".[images]"
	@touch $@

.venv/.test: .venv/.images envs/test.yaml
ifneq ($(CONDA),)
	if [ -d .venv/conda-meta ]; then $(CONDA) install --quiet --yes --prefix "$(CURDIR)/.venv" \
		--override-channels --channel conda-forge $$(sed -n 's/^  - \(r-.*\)/\1/p' envs/test.yaml); fi
	@# conda itself, for the test of `--sdm conda`. Kept apart, as it pins libraries of its own.
	rm -rf .venv/conda
	$(CONDA) create --quiet --yes --prefix "$(CURDIR)/.venv/conda" --override-channels --channel conda-forge conda=26.7.3
endif
	$(PIP) --editable ".[dev]"
	@touch $@
