"""What happens between training steps."""

import signal
from collections.abc import Callable
from typing import Any

from detectron2.engine import HookBase
from detectron2.utils import comm

from ..errors import UserError


class Stopped(UserError):
    """The run was asked to stop, and has saved a checkpoint."""


class Periodic(HookBase):
    """Calls `action(iterations done)` every `period` steps, but not after the last one."""

    def __init__(self, period: int, action: Callable[[int], object]) -> None:
        self.period, self.action = period, action

    def after_step(self) -> None:
        done = self.trainer.iter + 1
        if self.period and done % self.period == 0 and done < self.trainer.max_iter:
            self.action(done)


class Checkpoints(HookBase):
    """Saves every `period` steps, after the last one, and before stopping for SIGTERM or Ctrl-C."""

    def __init__(self, period: int, save: Callable[[int], object]) -> None:
        self.period, self.save = period, save
        self.asked_to_stop = False
        self.previous_handlers: dict[int, Any] = {}

    def before_train(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            self.previous_handlers[number] = signal.signal(number, self._ask_to_stop)

    def _ask_to_stop(self, *_: object) -> None:
        self.asked_to_stop = True
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second Ctrl-C does not wait

    def after_step(self) -> None:
        done = self.trainer.iter + 1
        stops = any(comm.all_gather(self.asked_to_stop))
        if stops or done % self.period == 0 or done == self.trainer.max_iter:
            self.save(done)
        if stops:
            raise Stopped(f"Stopped after {done} iterations. Continue with --resume.")

    def after_train(self) -> None:
        for number, handler in self.previous_handlers.items():
            signal.signal(number, handler)
