ENV := $(CURDIR)/.venv
PYTHON := .venv/bin/python
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
KERNELS := $(wildcard projects/tqdm/tqdm_seg/ops/csrc/*)

.PHONY: demo install test test-all lint gpu-check

demo: install
	$(PYTHON) tools/train_net.py --config-file configs/demo.yaml --resume
	$(PYTHON) tools/demo.py --weights output/demo/model_final.pth --output output/demo/pictures \
		--input "$${XDG_CACHE_HOME:-$$HOME/.cache}"/tqdm_seg/generated_v1/*/images/*_00[01].png
	@echo "Open output/demo/report.html, and see output/demo/pictures/overlays."

install: .venv/.installed

test: install
	$(PYTHON) -m pytest -m "not slow"

test-all: install
	$(PYTHON) -m pytest

lint: install
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

# For a GPU machine's own Python. It needs torch, timm, pytest and nvcc, but not Detectron2.
gpu-check:
	python setup.py build_ext --inplace
	PYTHONPATH=projects/tqdm python -m pytest tests/ops
	PYTHONPATH=projects/tqdm python -m tqdm_seg.benchmark.gpu

.venv/.created: environment.yml
ifneq ($(CONDA),)
	"$(CONDA)" env $(if $(wildcard .venv/conda-meta),update,create --yes) --quiet --prefix "$(ENV)" --file $<
else
	python3 -m pip install --quiet --upgrade --target build/bootstrap py-rattler pyyaml
	PYTHONPATH=build/bootstrap python3 tools/create_env.py "$(ENV)"
endif
	touch $@

# The environment's own compiler comes last on the PATH, for machines that have none.
.venv/.installed: .venv/.created pyproject.toml setup.py $(KERNELS)
	PATH="$$PATH:$(ENV)/bin" $(PYTHON) -m pip install --quiet --no-build-isolation --editable ".[export,test]"
	$(PYTHON) -m pip install --quiet --no-deps cityscapesscripts pyquaternion  # the tests' oracle
	touch $@
