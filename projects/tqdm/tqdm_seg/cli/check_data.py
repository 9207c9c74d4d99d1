"""`tqdm-seg check-data`: what a data set holds, and everything that is wrong with it."""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from tabulate import tabulate

from ..config import apply_overrides, check_config, default_config, load_config
from ..data.catalog import get_dataset
from ..data.images import read_image
from ..data.scan import Scan, scan
from ..errors import UserError
from ..files import atomic_write
from ..inference.drawing import overlay

COLUMNS, TILES, TILE_SIZE = 3, 12, (560, 360)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", help="a benchmark such as gta5_train, or a data set of the config")
    add("--config-file")
    add("--json", action="store_true", help="print only JSON")
    add("--output", type=Path, default=Path("output/check_data"), help="for the contact sheet")
    add("--opts", nargs="+", default=[], metavar="KEY VALUE", help="settings to override")


def run(args: argparse.Namespace) -> int:
    cfg = load_config(args.config_file) if args.config_file else default_config()
    apply_overrides(cfg, args.opts)
    check_config(cfg)
    result = scan(get_dataset(cfg, args.name))
    totals = result.pixels.sum(0)
    pixels = dict(zip(result.dataset.class_names, totals.tolist(), strict=True))
    if args.json:
        findings = {"skipped": result.skipped, "problems": result.problems}
        print(json.dumps({"images": len(result.frames), "pixels": pixels, **findings}))
    else:
        print(f"{args.name}: {len(result.frames)} images ({result.split})\n")
        shares, images = 100 * totals / max(1, totals.sum()), (result.pixels > 0).sum(0)
        rows = zip(pixels, images, totals, shares, strict=True)
        print(tabulate(rows, ["class", "images", "pixels", "share, %"], floatfmt=".2f"))
        for line in result.skipped:
            print(f"Skipped: {line}")
        if result.frames:
            print(f"\nContact sheet: {_contact_sheet(result, args.output / f'{args.name}.jpg')}")
    if result.problems:
        lines = "\n  ".join(result.problems)
        raise UserError(f"{args.name} has {len(result.problems)} problem(s):\n  {lines}")
    return 0


def _contact_sheet(result: Scan, path: Path) -> Path:
    chosen = np.unique(np.linspace(0, len(result.frames) - 1, TILES).astype(int))
    tiles = []
    for frame in (result.frames[index] for index in chosen):
        image = Image.fromarray(read_image(frame.image))
        image.thumbnail(TILE_SIZE)
        labels = Image.fromarray(frame.read_labels()).resize(image.size, Image.Resampling.NEAREST)
        drawn = overlay(np.asarray(image), np.asarray(labels), result.dataset.class_names)
        tiles.append((frame.name, Image.fromarray(drawn)))
    width = max(tile.width for _, tile in tiles) + 6
    height = max(tile.height for _, tile in tiles) + 20
    sheet = Image.new("RGB", (COLUMNS * width, -(-len(tiles) // COLUMNS) * height), "white")
    for index, (name, tile) in enumerate(tiles):
        left, top = index % COLUMNS * width, index // COLUMNS * height
        sheet.paste(tile, (left, top))
        ImageDraw.Draw(sheet).text((left, top + tile.height + 2), name, "black", font_size=12)
    with atomic_write(path) as file:
        sheet.save(file, "JPEG", quality=90)
    return path
