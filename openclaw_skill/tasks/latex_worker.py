"""A process of its own, which answers each line of LaTeX with its value, or with an empty line."""

import contextlib
import json
import logging
import resource
import signal
import sys

_CPU_SECONDS = 3
_MEMORY_BYTES = 2**30
_DIGITS = 100


def main() -> None:
    import sympy
    from math_verify import LatexExtractionConfig, parse

    def value_of(latex: str) -> object:
        [expression] = parse(f"$${latex}$$", [LatexExtractionConfig()], "no_fallback", "first_match", None)
        exact = {number: sympy.Rational(str(number)) for number in expression.atoms(sympy.Float)}
        value = expression.xreplace(exact).doit().evalf(_DIGITS)
        return value if value.is_Number and value.is_finite else ""

    logging.disable()
    with contextlib.suppress(ValueError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    print(value_of(r"\sqrt{2}"), flush=True)  # says that it is ready, with the parser loaded
    for line in sys.stdin:
        # This ends the process even inside one long multiplication. A busy machine does not hasten it.
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        try:
            print(value_of(json.loads(line)), flush=True)
        except Exception:  # not a number, whichever part of the parser or of SymPy found that out
            print(flush=True)


if __name__ == "__main__":
    main()
