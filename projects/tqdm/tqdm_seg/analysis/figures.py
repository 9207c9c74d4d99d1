"""Draws the analyses with Matplotlib."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ..errors import UserError
from ..files import atomic_write
from .precision_recall import average_precision

# Class and file names are text, even with a $ in them.
_plain_text = rc_context({"text.parse_math": False, "axes.titlesize": 10})


def save(figure: Figure, path: Path) -> None:
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=100)


def _grid(rows: int, columns: int, width: float, height: float) -> tuple[Figure, Any]:
    figure = Figure((columns * width, rows * height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


@_plain_text
def heat_maps(
    rows: Sequence[tuple[str, np.ndarray, np.ndarray]],
    titles: Sequence[str],
    *,
    legend: str,
    mark: tuple[float, float] | None = None,
) -> Figure:
    """A row per (name, image, maps in 0-1). `mark` is a point of the first image, in 0-1."""
    aspect = max(image.shape[0] / image.shape[1] for _, image, _ in rows)
    figure, axes = _grid(len(rows), 1 + len(titles), 3.6, 3.4 * min(aspect, 2) + 0.4)
    for (name, image, maps), row in zip(rows, axes, strict=True):
        for panel, title in zip(row, [name, *titles], strict=True):
            panel.imshow(image)
            panel.set(title=title, xticks=[], yticks=[])
        for panel, values in zip(row[1:], maps, strict=True):
            shown = panel.imshow(values, cmap="turbo", vmin=0, vmax=1, alpha=0.7)
    if mark is not None:
        x, y = np.multiply(mark, rows[0][1].shape[1::-1])
        axes[0, 0].plot(x, y, "*", color="yellow", markeredgecolor="black", markersize=16)
    figure.colorbar(shown, ax=axes, label=legend, shrink=0.8, pad=0.01)
    return figure


@_plain_text
def precision_recall_curves(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    columns = min(5, len(curves))
    figure, axes = _grid(math.ceil(len(curves) / columns), columns, 2.7, 2.5)
    for panel, (name, (recall, precision)) in zip(axes.flat, curves.items(), strict=False):
        panel.step([0, *recall], [precision[0], *precision], where="pre")
        title = f"{name}: AP {100 * average_precision(recall, precision):.1f}"
        panel.set(title=title, xlim=(0, 1), ylim=(0, 1.02))
    for panel in axes.flat[len(curves) :]:
        panel.set_axis_off()
    figure.supxlabel("recall")
    figure.supylabel("precision")
    return figure


def iou_differences(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Second minus first, by data set and class, wherever both results have a score."""
    differences = {}
    for dataset, scores in first["datasets"].items():
        other = second["datasets"].get(dataset, {"IoU": {}})["IoU"]
        pairs = {name: (iou, other.get(name)) for name, iou in scores["IoU"].items()}
        if changes := {name: b - a for name, (a, b) in pairs.items() if None not in (a, b)}:
            differences[dataset] = changes
    if not differences:
        raise UserError("The two runs have no scored data set and class in common.")
    return differences


@_plain_text
def difference_bars(differences: Mapping[str, Mapping[str, float]], caption: str) -> Figure:
    figure, axes = _grid(1, len(differences), 4.6, 1.2 + 0.25 * max(map(len, differences.values())))
    for panel, (dataset, changes) in zip(axes[0], differences.items(), strict=True):
        colours = ["#1950be" if change >= 0 else "#c8372d" for change in changes.values()]
        panel.bar_label(
            panel.barh(list(changes), list(changes.values()), color=colours), fmt="%+.1f"
        )
        panel.axvline(0, color="black", linewidth=0.8)
        limit = 1.4 * max(1, *map(abs, changes.values()))
        panel.set(title=dataset, xlim=(-limit, limit), xlabel="IoU points")
        panel.invert_yaxis()
    figure.suptitle(caption, fontsize=10, wrap=True)
    return figure
