"""Ctrl-C and SIGTERM stop training at the end of the epoch, after a checkpoint."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


class Interrupted(KeyboardInterrupt):
    """Training stopped on `signal`."""

    def __init__(self, signal: int, saved: bool) -> None:
        super().__init__("stopped and saved; the same command resumes" if saved else "stopped")
        self.signal = signal


@dataclass
class StopRequest:
    signal: int = 0


@contextmanager
def stop_requests(active: bool) -> Iterator[StopRequest]:
    """Note the first signal, and let a second Ctrl-C through. Only the main thread may set handlers."""
    request = StopRequest()
    if not active or threading.current_thread() is not threading.main_thread():
        yield request
        return

    def note(number: int, frame: FrameType | None) -> None:
        if request.signal and number == signal.SIGINT:
            raise KeyboardInterrupt
        request.signal = number
        os.write(2, b"\nsaving at the end of this epoch; Ctrl-C quits at once\n")

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if request.signal:  # it came after the last epoch
        raise Interrupted(request.signal, saved=True)
