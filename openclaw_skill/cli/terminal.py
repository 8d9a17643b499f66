"""Text that is safe to show in a terminal."""


def printable(text: str) -> str:
    """Without the control characters through which a model's text could drive the terminal."""
    return "".join(char if char.isprintable() or char in "\n\t" else " " for char in text)
