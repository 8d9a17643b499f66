"""The manual as a site: sphinx-build -W docs site

The pages stay plain Markdown. The navigation is made from the links of index.md, and a page that it does not
link is listed at the end.
"""

import inspect
import re
from importlib import import_module
from pathlib import Path

project = html_title = "openclaw-skill"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 4
default_role = "code"
napoleon_use_ivar = True
autodoc_member_order = "bysource"
autodoc_typehints = "description"
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
toc_object_entries_show_parents = "hide"
suppress_warnings = ["misc.highlighting_failure"]  # Mermaid is shown as text

DOCS = Path(__file__).parent
PACKAGES = "openclaw_skill", "openclaw_skill.tasks", "openclaw_skill.mining", "openclaw_skill.sandboxes"
FOLDERS = ("api", "benchmarks")  # each has a README.md that leads to the rest
LINK = re.compile(r"\[([^]\n]+)\]\((\.\./[^)\s]+)\)")
PUBLIC = re.compile(r"^<!-- public names from: (.*) -->$", re.MULTILINE)


def toctree(pages, caption=""):
    options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
    return "\n".join(["", "```{toctree}", *options, "", *pages, "```", ""]) if pages else ""


def navigation(index):
    pages = {path.relative_to(DOCS).as_posix() for path in DOCS.rglob("*.md")} - {"index.md"}
    pages = {page for page in pages if not page.startswith(FOLDERS) or page.endswith("/README.md")}
    for section in index.split("\n## ")[1:]:
        linked = [page for page in dict.fromkeys(re.findall(r"\]\(([^)#]+)", section)) if page in pages]
        pages -= set(linked)
        yield toctree(linked, section.partition("\n")[0])
    yield toctree(sorted(pages), "More")


def public_names():
    """Each with the module that defines it."""
    found = {}
    for package in map(import_module, PACKAGES):
        for name in package.__all__:
            value = getattr(package, name)
            if inspect.isclass(value) or inspect.isfunction(value):
                module = value.__module__.removeprefix("openclaw_skill.")
                found.setdefault(name, (f"{package.__name__}.{name}", module))
    return found.values()


def prefix_of(module):
    """The longest that an API page lists."""
    texts = (page.read_text(encoding="utf-8") for page in DOCS.glob("api/*.md"))
    prefixes = [prefix for text in texts for found in PUBLIC.findall(text) for prefix in found.split()]
    return max((prefix for prefix in prefixes if module.startswith(prefix)), key=len, default="*")


def docstrings(match):
    paths = [path for path, module in public_names() if prefix_of(module) in match[1].split()]
    names = {path.rpartition(".")[2]: path for path in paths}
    twins = {f"a{name}" for name in names}
    entries = [
        f".. autoclass:: {names[name]}\n   :members:\n   :undoc-members:\n"
        if name[0].isupper()
        else f".. autofunction:: {names[name]}\n"
        for name in sorted(names, key=lambda name: (name[0].isupper(), name in twins, name))
    ]
    return "\n".join(["```{eval-rst}", *entries, "```"])


def complete(app, page, source):
    # A site can offer a source file to download, but not a folder.
    folder = (DOCS / page).parent
    source[0] = LINK.sub(lambda link: link[1] if (folder / link[2]).is_dir() else link[0], source[0])
    source[0] = PUBLIC.sub(docstrings, source[0])
    if page == "index":
        source[0] += "".join(navigation(source[0]))
    elif page.endswith("/README"):
        source[0] += toctree(sorted({path.name for path in folder.glob("*.md")} - {"README.md"}))


def setup(app):
    app.connect("source-read", complete)
