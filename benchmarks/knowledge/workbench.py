"""WorkBench's customer records, with the tools imported from a checkout of olly-styles/WorkBench."""

import ast
import csv
import inspect
from contextlib import asynccontextmanager, chdir
from importlib.util import module_from_spec, spec_from_file_location

from langchain_core.tools import StructuredTool

from benchmarks.knowledge.subject import SIZES, Subject, split
from openclaw_skill import Score, Task
from openclaw_skill.fingerprint import fingerprint

CREDIT = "WorkBench (Styles and others, MIT licence)"
SYSTEM_PROMPT = "Today's date is Thursday, 2023-11-30. Do what the user asks with the tools."
DOMAIN = "customer_relationship_manager"
TURNS = 12


class Office:
    """WorkBench keeps its records in a module's variable, so each call first puts its rollout's there."""

    def __init__(self, checkout):
        paths = [checkout.resolve() / f"src/tools/{name}.py" for name in (DOMAIN, "company_directory")]
        with chdir(checkout):  # the modules read their data by relative paths
            modules = list(map(_imported, paths))
        self.module, self.start = modules[0], modules[0].CRM_DATA
        self.tools = {
            name: value
            for module in modules
            for name, value in vars(module).items()
            if isinstance(value, StructuredTool)
        }
        self.identity = fingerprint([path.read_bytes() for path in paths], self.start.to_csv())

    @asynccontextmanager
    async def open(self):
        yield Desk(self)

    def after(self, actions):
        desk = Desk(self)
        for name, arguments in actions:
            desk.call(name, arguments)
        return desk.state()


class Desk:
    def __init__(self, office):
        self.office, self.records = office, office.start.copy()
        self.tools = list(map(self._tool, office.tools))

    def call(self, name, arguments):
        self.office.module.CRM_DATA = self.records
        try:
            return str(self.office.tools[name].func(**arguments))
        except Exception as error:  # the tools raise whatever pandas does on a bad argument
            return f"Error: {error}"
        finally:
            self.records = self.office.module.CRM_DATA

    def state(self):
        """WorkBench compares without case, but for the status, which its tools check."""
        return self.records.to_csv(index=False).lower(), list(self.records["status"])

    def _tool(self, name):
        async def use(**arguments):  # on the event loop, so that no two calls overlap
            return self.call(name, arguments)

        own = self.office.tools[name]
        properties = {key: {"type": "string"} for key in inspect.signature(own.func).parameters}
        schema = {"type": "object", "properties": properties}
        return StructuredTool(name=name, description=own.description, args_schema=schema, coroutine=use)


class SameRecords:
    def __init__(self, office, actions):
        self.actions, self.wanted = actions, office.after(actions)
        self.reference = "; ".join(
            f"{name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"
            for name, arguments in actions
        )

    def __call__(self, attempt):
        if attempt.environment.state() == self.wanted:
            return Score(1)
        return Score(0, f"The right changes were: {self.reference}")


def load(checkout, sizes=SIZES):
    """Tasks that need no change are left out, since an agent that fails at once passes them."""
    office, tasks = Office(checkout), {}
    path = checkout / f"data/processed/queries_and_answers/{DOMAIN}_queries_and_answers.csv"
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            verifier = SameRecords(office, list(map(_action, ast.literal_eval(row["answer"]))))
            if verifier.wanted != office.after([]):
                tasks[row["query"]] = Task(
                    row["query"],
                    [verifier.reference],
                    verifier=verifier,
                    environment=office.open,
                    max_turns=TURNS,
                )
    return Subject("crm", split(list(tasks.values()), sizes), SYSTEM_PROMPT, CREDIT)


def _action(source):
    """The name and arguments of `domain.name.func(key="value")`."""
    call = ast.parse(source, mode="eval").body
    return call.func.value.attr, {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}


def _imported(path):
    spec = spec_from_file_location(path.stem, path)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
