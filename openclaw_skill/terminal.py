"""Whether a person is there, and text that is safe to show in a terminal."""

import sys


def printable(text: str) -> str:
    """Without the control characters through which a model's text could drive the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else " " for char in text)


def in_notebook() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def can_ask() -> bool:
    return in_notebook() or all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
