"""The list of commands."""

from typer import Typer

from openclaw_skill.cli import train
from openclaw_skill.cli.apply import apply
from openclaw_skill.cli.audit import audit, compare
from openclaw_skill.cli.config import add_config_option
from openclaw_skill.cli.demo import demo
from openclaw_skill.cli.evaluate import evaluate
from openclaw_skill.cli.export import export
from openclaw_skill.cli.learning import learn, optimize, search
from openclaw_skill.cli.report import report
from openclaw_skill.cli.sample import sample
from openclaw_skill.cli.tasks import tasks
from openclaw_skill.cli.triggers import triggers

app = Typer(
    help="Learn agent skills from checkable tasks, and prove them on held-out ones.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(sample)
app.command("eval")(evaluate)
for command in (tasks, audit, compare, optimize, search, learn, triggers, report, export, apply):
    app.command()(command)
app.add_typer(train.app, name="train")
add_config_option(app)
