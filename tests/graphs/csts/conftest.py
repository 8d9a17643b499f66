import itertools

import pytest

from openclaw_skill.graphs.csts import asearch
from tests.support.models import IMPATIENT
from tests.support.search import judge, synthesizer


@pytest.fixture
def grow(tmp_path):
    """`asearch` with a simulated synthesizer and judge, in a new folder unless given one."""
    folders = (tmp_path / f"run-{number}" for number in itertools.count())

    def search(tasks, models, **options):
        defaults = {"synthesizer": synthesizer(), "judges": [judge()], "patience": IMPATIENT}
        return asearch(tasks, models, **{**defaults, "out": next(folders), **options})

    return search
