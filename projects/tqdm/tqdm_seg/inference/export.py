"""One window of a network as an ONNX file or a torch.export program."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from ..files import atomic_write
from ..modeling.layers import resize
from ..modeling.network import Network
from .accelerate import fold
from .predictor import Protocol

OPSET = 20
METADATA_NAME = "metadata.json"


class WindowModel(nn.Module):
    """`image` (B, 3, H, W), RGB in 0-255, to `scores` (B, K, H, W). Both are float32."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = fold(network).requires_grad_(False)

    def forward(self, image: Tensor) -> Tensor:
        return resize(self.network(image), image.shape[-2:])


def metadata(class_names: list[str], protocol: Protocol) -> dict[str, Any]:
    return {
        "class_names": class_names,
        "window": protocol.window,
        "stride": protocol.stride,
        "test_size": protocol.size,
    }


def trace(network: Network, window: int) -> ExportedProgram:
    """The batch size stays free; the window size is fixed."""
    example = torch.zeros(2, 3, window, window)
    with torch.no_grad():
        return torch.export.export(
            WindowModel(network).eval(), (example,), dynamic_shapes=({0: Dim.DYNAMIC},)
        )


def save_program(program: ExportedProgram, path: Path, facts: dict[str, Any]) -> None:
    for node in program.graph.nodes:  # tracebacks would put this machine's paths in the file
        node.meta.pop("stack_trace", None)
    with atomic_write(path) as file:
        torch.export.save(program, file, extra_files={METADATA_NAME: json.dumps(facts)})


def save_onnx(program: ExportedProgram, path: Path, facts: dict[str, Any]) -> None:
    exported = torch.onnx.export(
        program,
        input_names=["image"],
        output_names=["scores"],
        dynamic_shapes=({0: "batch"},),
        opset_version=OPSET,
        verbose=False,
    )
    assert exported is not None
    for node in exported.model.graph.all_nodes():
        node.metadata_props.clear()  # tracebacks again
    exported.model.metadata_props.update({key: json.dumps(value) for key, value in facts.items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    exported.save(path)  # weights beyond 2 GB go to a .data file beside it
