import subprocess
import sys

import openclaw_skill
from openclaw_skill import _public


def test_the_names_that_load_on_first_use_are_those_that_type_checkers_see():
    loaded = {name: getattr(openclaw_skill, name) for name in openclaw_skill.__all__}
    assert loaded == {name: getattr(_public, name) for name in _public.__all__}
    assert set(loaded) <= set(dir(openclaw_skill)) and not hasattr(openclaw_skill, "missing")


def test_a_name_loads_only_what_it_needs():
    code = "import sys; from openclaw_skill import evaluate; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "jinja2", "openclaw_skill.training", "openclaw_skill.graphs.csts"} & set(modules)
