"""The value of a LaTeX expression, from math-verify.

It runs in another process: its time limits need a main thread, and no thread can be stopped in 9^9^9^9.
"""

import atexit
import contextlib
import functools
import json
import subprocess
import sys
import threading
from pathlib import Path

from openclaw_skill.errors import VerifierError

_LONGEST = 1000


class _Worker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def ask(self, latex: str) -> str:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._start()
            assert self._process and self._process.stdin and self._process.stdout
            print(json.dumps(latex), file=self._process.stdin, flush=True)
            if not (line := self._process.stdout.readline()):  # it ran into its limits
                self._stop()
            return line.strip()

    def _start(self) -> None:
        self._stop()
        self._process = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("latex_worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C must not pass for an answer that has no value
        )
        atexit.register(self._stop)
        assert self._process.stdout
        if not self._process.stdout.readline().strip():
            self._stop()
            raise VerifierError("math-verify did not start: try python -c 'import math_verify' to see why")

    def _stop(self) -> None:
        atexit.unregister(self._stop)
        if process := self._process:
            self._process = None
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()


_WORKER = _Worker()


@functools.lru_cache(maxsize=2**16)
def latex_value(latex: str) -> str:
    """In decimal digits. Empty if the expression is no real number, or is too costly to work out."""
    return _WORKER.ask(latex) if len(latex) <= _LONGEST else ""
