"""Builds the deformable-attention kernels: plain shared libraries that do not link torch."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, CompileError

SOURCES = Path("projects/tqdm/tqdm_seg/ops/csrc")
# Machine code for these, and PTX of the last one for newer GPUs.
CUDA_ARCHITECTURES = os.environ.get("TQDM_SEG_CUDA_ARCHS", "75 80 90").split()


class BuildKernels(build_ext):
    def get_export_symbols(self, ext: object) -> list[str]:
        return []  # loaded through ctypes, so there is no PyInit function

    def build_extension(self, ext: Extension) -> None:
        if ext.name.endswith("cuda"):
            self.build_cuda(ext)
            return
        try:
            super().build_extension(ext)
        except CCompilerError:  # Apple's compiler has no OpenMP; one thread still beats PyTorch
            ext.extra_compile_args.remove("-fopenmp")
            ext.extra_link_args.remove("-fopenmp")
            super().build_extension(ext)

    def build_cuda(self, ext: Extension) -> None:
        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        codes = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in CUDA_ARCHITECTURES]
        codes.append("-gencode=arch=compute_{0},code=compute_{0}".format(CUDA_ARCHITECTURES[-1]))
        flags = ["-O3", "-std=c++17", "--shared", "--threads=0", "-Xcompiler=-fPIC"]
        if subprocess.call(["nvcc", *flags, *codes, *map(str, ext.sources), "-o", str(target)]):
            raise CompileError("nvcc failed")


def kernel(device: str, source: str) -> Extension:
    return Extension(
        f"tqdm_seg.ops._kernels_{device}",
        sources=[(SOURCES / source).as_posix()],
        depends=[header.as_posix() for header in SOURCES.glob("*.h")],
        extra_compile_args=["-O3", "-std=c++17", "-fopenmp", "-fno-trapping-math"],
        extra_link_args=["-fopenmp"],
        optional=True,  # a missing compiler leaves the PyTorch reference in charge
    )


kernels = [kernel("cpu", "cpu.cpp")]
if shutil.which("nvcc") and sys.platform == "linux":
    kernels.append(kernel("cuda", "cuda.cu"))

setup(
    packages=find_packages("projects/tqdm"),
    package_dir={"": "projects/tqdm"},
    package_data={"tqdm_seg": ["configs/*.yaml", "configs/*/*.yaml", "evaluation/*.html"]},
    include_package_data=False,
    ext_modules=kernels,
    cmdclass={"build_ext": BuildKernels},
)
