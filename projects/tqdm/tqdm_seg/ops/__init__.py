"""Multi-scale deformable attention and faster CPU products. Imports only torch."""

from .deform_attn import ms_deform_attn
from .reference import ms_deform_attn_reference

__all__ = ["ms_deform_attn", "ms_deform_attn_reference"]
