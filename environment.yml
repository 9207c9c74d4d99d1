# `make` builds .venv/ from this file, and pip adds what pyproject.toml lists. Detectron2 is not on
# PyPI. conda-forge has a CPU build, which is tied to its own Python and PyTorch.
name: tqdm-seg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.12
  - detectron2 0.6.* cpu*
  - pytorch>=2.10
  - cxx-compiler
  - pip
  - setuptools>=77
