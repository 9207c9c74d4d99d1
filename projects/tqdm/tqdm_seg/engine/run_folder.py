"""The checkpoints in a run's OUTPUT_DIR."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from ..checkpoints.checkpoint import FINAL_NAME, Checkpoint, read_checkpoint, write_checkpoint
from ..checkpoints.tensors import State
from ..config import CfgNode
from ..errors import UserError
from ..files import PARTIAL_SUFFIX

logger = logging.getLogger(__name__)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def periodic(self) -> list[Path]:
        """Oldest first."""
        files = self.path.glob("model_*.pth")
        return sorted(file for file in files if re.fullmatch(r"model_\d{7,}", file.stem))

    def checkpoints(self) -> list[Path]:
        return [*self.periodic(), *self.path.glob(FINAL_NAME)]

    def newest(self) -> Checkpoint | None:
        """The whole checkpoint with the most iterations, or None if the folder has none at all."""
        whole, failures = [], []
        for path in self.checkpoints():
            try:
                whole.append(read_checkpoint(path))
            except UserError as error:
                failures.append(error)
        if failures and not whole:
            raise failures[-1]
        for failure in failures:
            logger.warning(f"{failure} Using another checkpoint.")
        return max(reversed(whole), key=lambda c: c.training.get("iteration", 0), default=None)

    def save(self, cfg: CfgNode, weights: State, training: dict[str, Any]) -> Path:
        done = training["iteration"]
        path = self.path / (FINAL_NAME if done >= cfg.SOLVER.MAX_ITER else f"model_{done:07d}.pth")
        write_checkpoint(path, cfg, weights, training)
        # Anything later than this checkpoint is a damaged file that the run has stepped around.
        earlier = [file for file in self.periodic() if int(file.stem[6:]) <= done]
        for file in earlier[: -cfg.SOLVER.CHECKPOINTS_KEPT]:
            file.unlink()
        logger.info(f"Saved {path}")
        return path

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps a second training run out. The claim ends with the process, however it ends."""
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise UserError(f"Another run is training in {self.path} right now.") from error
        try:
            for leftover in self.path.glob(f"model_*{PARTIAL_SUFFIX}"):
                leftover.unlink()
            yield
        finally:
            lock.release()
