"""Domain-generalized semantic segmentation.

The public names load on first use, so `tqdm_seg.ops` and `tqdm_seg.modeling` import on a machine
that has no Detectron2.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .engine.meta_arch import add_tqdm_config
    from .errors import UserError
    from .inference.segmenter import Prediction, Segmenter

__version__ = "0.1.0"
__all__ = ["Prediction", "Segmenter", "UserError", "add_tqdm_config"]

_HOMES = {
    "Prediction": ".inference.segmenter",
    "Segmenter": ".inference.segmenter",
    "UserError": ".errors",
    "add_tqdm_config": ".engine.meta_arch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
