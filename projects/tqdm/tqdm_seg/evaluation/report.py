"""results.json, report.html and the table in the terminal."""

import json
from pathlib import Path
from typing import Any

import jinja2
from tabulate import tabulate

from ..classes import class_colours
from ..files import write_text
from .published import published_miou


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def format_table(results: dict[str, Any]) -> str:
    scores = results["datasets"].values()
    rows = [
        [name, *(_number(score["IoU"].get(name)) for score in scores), ""]
        for name in results["class_names"]
    ]
    titles = {"accuracy": "pixel accuracy", "mIoU": "mIoU", "mIoU_16": "mIoU, 16 classes"}
    for key, title in titles.items():
        if all(key in score for score in scores):
            mean = _number(results[f"mean_{key}"]) if f"mean_{key}" in results else ""
            rows.append([title, *(_number(score[key]) for score in scores), mean])
    alignment = ["left", *["right"] * (len(scores) + 1)]
    headers = ["IoU, %", *results["datasets"], "mean"]
    return tabulate(rows, headers, colalign=alignment, disable_numparse=True)


def write_reports(results: dict[str, Any], folder: Path) -> None:
    without_pictures = {
        name: score | {"examples": [{k: e[k] for k in ("name", "mIoU")} for e in score["examples"]]}
        for name, score in results["datasets"].items()
    }
    text = json.dumps(results | {"datasets": without_pictures}, indent=1, allow_nan=False)
    write_text(folder / "results.json", text)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["number"] = _number
    names = results["class_names"]
    page = environment.get_template("report.html").render(
        **results,
        colours=dict(zip(names, class_colours(names), strict=True)),
        published={
            name: published_miou(results["model"], name, score["protocol"])
            for name, score in results["datasets"].items()
        },
    )
    write_text(folder / "report.html", page)
