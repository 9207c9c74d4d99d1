"""Finds a data set by name, and lists every one in Detectron2's catalogs."""

from functools import partial
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog

from ..classes import IGNORE, STREET_CLASSES, class_colours
from ..config import CfgNode
from ..errors import UserError, suggestion
from .benchmarks import BENCHMARKS, benchmark
from .custom import custom_dataset
from .dataset import Dataset
from .generated import GENERATED, generated_dataset
from .scan import scan


def get_dataset(cfg: CfgNode, name: str) -> Dataset:
    node = cfg.DATASETS
    for listed in node.LISTS:
        if listed not in BENCHMARKS:
            raise UserError(
                f"DATASETS.LISTS: no benchmark {listed}.{suggestion(listed, BENCHMARKS)}"
            )
    if name in node.CUSTOM:
        if name in BENCHMARKS + GENERATED:
            raise UserError(f"DATASETS.CUSTOM.{name} has the name of a built-in data set.")
        return custom_dataset(name, node.CUSTOM[name], cfg.MODEL.CLASS_NAMES or STREET_CLASSES)
    if name in BENCHMARKS:
        list_file = str(node.LISTS.get(name, ""))
        return benchmark(name, mapillary_mapping=node.MAPILLARY_MAPPING, list_file=list_file)
    if name in GENERATED:
        return generated_dataset(name)
    known = [*node.CUSTOM, *BENCHMARKS, *GENERATED]
    raise UserError(f"There is no data set {name!r}.{suggestion(name, known)}")


def register_datasets(cfg: CfgNode) -> None:
    """Registers the built-in data sets and the config's own. No file is read until one is used."""
    for name in (*BENCHMARKS, *GENERATED, *cfg.DATASETS.CUSTOM):
        dataset = get_dataset(cfg, name)
        for catalog in (DatasetCatalog, MetadataCatalog):
            if name in catalog:
                catalog.remove(name)
        DatasetCatalog.register(name, partial(_records, dataset))
        MetadataCatalog.get(name).set(
            stuff_classes=list(dataset.class_names),
            stuff_colors=class_colours(dataset.class_names),
            ignore_label=IGNORE,
            evaluator_type="sem_seg",
        )


def _records(dataset: Dataset) -> list[dict[str, Any]]:
    return [frame.as_dict() for frame in scan(dataset).require_usable().frames]
