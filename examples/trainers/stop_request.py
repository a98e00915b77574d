"""Lets the ranks of a PyTorch job agree on the step at which they stop to save."""

import os
import signal
import threading
import time

import torch
import torch.distributed as dist

from common import STOPPED, say


class StopRequest:
    """Takes over SIGTERM. `patience_seconds` must outlast any one step. It does not limit a save between steps."""

    def __init__(self, patience_seconds: float = 10) -> None:
        self._asked = False
        self._step_began: float | None = None
        # A rank that waits in a collective for a dead peer runs no Python handler, but this pipe is still written.
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.signal(signal.SIGTERM, lambda number, frame: None)
        threading.Thread(target=self._watch, args=(signals, patience_seconds), daemon=True).start()

    def begin_step(self) -> None:
        self._step_began = time.monotonic()

    def end_step(self, device: torch.device) -> bool:
        """Whether to stop now. It is a collective, since the signal reaches the ranks at different moments."""
        asked = torch.tensor(int(self._asked), dtype=torch.int32, device=device)
        dist.all_reduce(asked)
        stopping = asked.item() > 0
        self._step_began = None
        return stopping

    def _watch(self, signals: int, patience_seconds: float) -> None:
        while os.read(signals, 1)[0] != signal.SIGTERM:
            pass
        self._asked = True
        while (began := self._step_began) is None or time.monotonic() - began < patience_seconds:
            time.sleep(0.1)
        say("a rank is not answering, so there is nothing to save")
        os._exit(STOPPED)
