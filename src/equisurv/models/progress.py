"""Progress of a long fit, on standard error. A fit that ends within seconds prints nothing."""

import sys
import time
from typing import Self

QUIET_SECONDS = 5.0


class EpochProgress:
    def __init__(self, name: str, max_epochs: int, is_wanted: bool) -> None:
        self.name, self.max_epochs, self.is_wanted = name, max_epochs, is_wanted
        self.started = self.shown = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __call__(self, epoch: int, training: int) -> None:
        now = time.monotonic()
        rewrites = sys.stderr.isatty() or "ipykernel" in sys.modules
        is_due = now - self.shown > (0.2 if rewrites else QUIET_SECONDS)
        if self.is_wanted and is_due and now - self.started > QUIET_SECONDS:
            self.shown = now
            line = (
                f"{self.name}: epoch {epoch} of at most {self.max_epochs}, "
                f"{training} still training, {now - self.started:.0f} s"
            )
            print(f"\r{line} " if rewrites else f"{line}\n", end="", file=sys.stderr, flush=True)

    def __exit__(self, *error: object) -> None:
        if self.shown > self.started:
            line = f"\r{self.name}: ended after {time.monotonic() - self.started:.0f} s"
            print(line.ljust(72), file=sys.stderr)
