"""Comparing the usage of a resumed run with that of an unbroken one."""


def work_done(usage):
    """Without what depends on the process that did it."""
    kept = {name: value for name, value in usage.items() if name != "seconds" and "reused" not in name}
    return kept | ({"by_model": list(map(work_done, usage["by_model"]))} if "by_model" in usage else {})
