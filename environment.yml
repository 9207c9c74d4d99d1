# `make` builds .venv/ from this file. Detectron2 is not on PyPI, but conda-forge has a CPU build.
name: tqdm-seg
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2 0.6.* cpu*
  - timm>=1.0.27
  - open-clip-torch>=3
  - py-opencv * headless*
  - matplotlib-base
  - scipy
  - tensorboard
  - safetensors
  - onnx
  - onnxruntime * *cpu
  - onnxscript
  - cxx-compiler
  - pip
  - setuptools>=77
  # For the tests and checks.
  - pytest
  - ruff
  - mypy
  - types-pyyaml
  - types-tabulate
  - types-setuptools
  - types-tqdm
  - transformers
