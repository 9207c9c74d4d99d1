"""What can be checked of the native code with compilers alone."""

import ctypes
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from tests.ops.cases import assert_same, output_gradient, problems, results
from tqdm_seg.ops import ms_deform_attn_reference, native

HERE = Path(__file__).parent
SOURCES = HERE.parents[1] / "projects/tqdm/tqdm_seg/ops/csrc"  # an installed wheel has none
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
NVCC = ["nvcc", "-std=c++17", "--Werror=all-warnings", f"-I{SOURCES}"]


@needs_nvcc
@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_cuda_kernel_compiles_and_stays_in_registers(architecture, tmp_path):
    flags = [f"-arch={architecture}", "-cubin", "-Xptxas=--warn-on-local-memory-usage"]
    subprocess.run([*NVCC, *flags, SOURCES / "cuda.cu", "-o", tmp_path / "k.cubin"], check=True)
    assert (tmp_path / "k.cubin").stat().st_size > 0


@pytest.fixture(scope="module")
def host_threads(tmp_path_factory):
    library = tmp_path_factory.mktemp("host") / "threads.so"
    flags = ["--shared", "-Xcompiler=-fPIC"]
    subprocess.run([*NVCC, *flags, HERE / "host_threads.cu", "-o", library], check=True)
    return ctypes.CDLL(str(library)).run_threads


@needs_nvcc
@pytest.mark.parametrize("dtype", native.VALUE_TYPES)
def test_cuda_threads_equal_the_reference_on_the_host(host_threads, dtype):
    for case in problems(16, dtype):
        shapes, (value, locations, weights) = case
        locations.data.view(-1)[::11] = torch.nan
        expected = results(ms_deform_attn_reference, *case)
        written = {
            "output": torch.empty_like(expected[0], memory_format=torch.contiguous_format),
            "grad_value": weights.new_zeros(value.shape),
            "grad_locations": torch.zeros_like(locations),
            "grad_weights": torch.zeros_like(weights),
        }
        gradient = output_gradient(expected[0]).contiguous()
        read = {"value": value, "locations": locations, "weights": weights, "grad_output": gradient}
        described = native.describe([side for shape in shapes for side in shape], **read, **written)
        for backward in (0, 1):
            host_threads(ctypes.byref(described), backward)
        assert_same(written.values(), expected)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("g++"), reason="no g++")
def test_cpu_kernel_under_address_and_undefined_behaviour_sanitizers(tmp_path):
    flags = ["-std=c++17", "-O1", "-fsanitize=address,undefined,float-cast-overflow"]
    flags += ["-fno-sanitize-recover=all", f"-I{SOURCES}"]
    subprocess.run(["g++", *flags, HERE / "sanitized_main.cpp", "-o", tmp_path / "run"], check=True)
    assert subprocess.check_output([tmp_path / "run"], text=True) == "clean\n"
