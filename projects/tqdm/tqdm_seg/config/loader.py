"""Loads configs without running code, and names the file and key of every mistake."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode

from ..errors import UserError, suggestion
from .defaults import default_config

SHIPPED_CONFIGS = Path(__file__).parents[1] / "configs"


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:  # YAML would silently keep the last one
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                problem = f"{key.value} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _find(name: str | Path, folder: Path) -> Path:
    """A file relative to `folder`, or else a shipped config such as `tqdm/clip_b_gta5`."""
    shipped = SHIPPED_CONFIGS / str(name).removeprefix("configs/")
    for path in (folder / Path(name).expanduser(), shipped, Path(f"{shipped}.yaml")):
        if path.is_file():
            return path
    known = [str(path.relative_to(SHIPPED_CONFIGS)) for path in SHIPPED_CONFIGS.rglob("*.yaml")]
    raise UserError(f"The config {folder / name} does not exist.{suggestion(name, known)}")


def _parse(text: str | bytes, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(f"{source}{line}: {error.problem}.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{source} is not UTF-8 text. Save it as UTF-8.") from error


def _merge_file(cfg: CfgNode, path: Path, children: tuple[Path, ...] = ()) -> None:
    if path.resolve() in children:
        raise UserError(f"{path} is its own _BASE_.")
    settings = _parse(path.read_bytes(), path)
    if not isinstance(settings, dict):
        raise UserError(f"{path} is not a config: it must hold lines such as `OUTPUT_DIR: out`.")
    bases = settings.pop("_BASE_", [])
    for base in bases if isinstance(bases, list) else [bases]:
        _merge_file(cfg, _find(str(base), path.parent), (*children, path.resolve()))
    merge(cfg, settings, path)


def load_config(name: str | Path, overrides: Sequence[str] = ()) -> CfgNode:
    cfg = default_config()
    _merge_file(cfg, _find(name, Path()))
    apply_overrides(cfg, overrides)
    return cfg


def apply_overrides(cfg: CfgNode, overrides: Sequence[str]) -> None:
    """Applies `KEY VALUE ...` pairs from the command line."""
    if len(overrides) % 2:
        raise UserError(
            f"Settings come as KEY VALUE pairs, and these are not: {' '.join(overrides)}"
        )
    for key, value in zip(overrides[::2], overrides[1::2], strict=True):
        settings: Any = _CommandLineText(value)
        for part in reversed(key.split(".")):
            settings = {part: settings}
        merge(cfg, settings, "the command line")


class _CommandLineText(str):
    """A value that YAML has not read yet."""


def merge(node: CfgNode, settings: Mapping[Any, Any], source: object, prefix: str = "") -> None:
    for key, value in settings.items():
        name = f"{prefix}{key}"
        if not isinstance(key, str):
            raise UserError(f"{source}: YAML does not read the key {name} as text. Quote it.")
        if key not in node and not node.is_new_allowed():
            raise UserError(f"{source}: unknown key {name}.{suggestion(key, node)}")
        if isinstance(value, dict) and isinstance(node.get(key, node), CfgNode):
            merge(node.setdefault(key, CfgNode(new_allowed=True)), value, source, f"{name}.")
        else:
            like = None if node.is_new_allowed() else node[key]
            node[key] = _converted(value, like, f"{source}: {name}")


def _converted(value: Any, like: Any, where: str) -> Any:
    """`value` in the type of the default, `like`."""
    if isinstance(like, str) and isinstance(value, str):
        return str(value)
    if isinstance(value, _CommandLineText) or (isinstance(value, str) and like is not None):
        # Detectron2's configs write sequences as Python tuples.
        is_tuple = value.startswith("(") and value.endswith(")")
        value = _parse(f"[{value[1:-1]}]" if is_tuple else str(value), where)
    if like is None:
        return value
    if isinstance(like, list | tuple) and isinstance(value, list | tuple):
        is_numeric = bool(like) and isinstance(like[0], int | float)
        return type(like)(_converted(v, like[0], where) if is_numeric else v for v in value)
    if type(like) in (int, float) and type(value) in (int, float, str):
        try:
            number = float(value) if isinstance(value, str) else value  # to YAML, 1e-4 is text
            if type(like)(number) == number:
                return type(like)(number)
        except (OverflowError, ValueError):
            pass
    elif type(value) is type(like):
        return value
    kinds = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}
    kind = "a section" if isinstance(like, CfgNode) else kinds.get(type(like), "a list, as in [a]")
    raise UserError(f"{where} must be {kind}, not {value!r}.")
