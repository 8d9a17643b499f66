import json
import re
import sys

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import openclaw_skill
from openclaw_skill import FatalError, InputError, RunStore, evaluate, optimize, skill_agent, use_config
from openclaw_skill.cli.app import app
from openclaw_skill.cli.config import options_of
from openclaw_skill.config.keys import COMMANDS, SHARED
from openclaw_skill.models import resolve_model
from openclaw_skill.models.spec import model_identity
from tests.support import learnable
from tests.support.server import ModelServer, Raw, request_text

SECRET = "gw-hush-hush-hush"
WORK = """
[models.work]
model = "m"
base_url = "URL"
api_key_env = "GATEWAY"
temperature = 0.25
price = {input = 1.25, output = 10}
"""


@pytest.fixture
def server():
    with ModelServer(lambda request: learnable.reply(request_text(request)), models=("m", "big")) as running:
        yield running


@pytest.fixture
def write(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GATEWAY", SECRET)
    learnable.write_tasks(tmp_path / "tasks.csv", range(20))
    return lambda text, name="openclaw-skill.toml": (tmp_path / name).write_text(
        text.replace("URL", server.url)
    )


def cli(*arguments):
    done = CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def job(out):
    with RunStore(out) as store:
        return store.jobs()[-1].config


@pytest.mark.parametrize("model", [lambda: "work", lambda: skill_agent("work")])
def test_a_named_model_has_its_key_settings_and_price(write, server, model, tmp_path):
    write(WORK)
    usage = evaluate("tasks.csv", model(), max_cost=5).usage
    assert set(server.keys) == {f"Bearer {SECRET}"}
    assert {request["temperature"] for request in server.requests} == {0.25}
    assert usage["cost"] == pytest.approx((1.25 * usage["input_tokens"] + 10 * usage["output_tokens"]) / 1e6)
    assert not any(SECRET.encode() in file.read_bytes() for file in (tmp_path / "runs" / "eval").iterdir())


def test_a_key_that_the_server_quotes_reaches_no_error(write, server):
    write(WORK)
    server.script = lambda _: Raw(401, json.dumps({"error": {"message": f"bad key {SECRET}"}}))
    with pytest.raises(FatalError, match=r"bad key \*\*\*"):
        evaluate("tasks.csv", "work")


class Recorder(ModelServer):
    """Notes every header, whatever the provider's protocol, and refuses the request."""

    def __init__(self):
        super().__init__(None)
        self.seen = seen = []

        class Handler(self.RequestHandlerClass):
            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                seen.append(f"{self.path}\n{self.headers}")
                self._send(Raw(400))

        self.RequestHandlerClass = Handler


@pytest.mark.parametrize("key", ["", 'api_key_env = "GATEWAY"'])
@pytest.mark.parametrize(
    "model",
    [
        "m",
        "llama3:8b",
        "openai:m",
        "anthropic:m",
        "deepseek:m",
        "google_genai:m",
        "ollama:m",
        "azure_openai:m",
        "openrouter:m",
    ],
)
def test_a_providers_own_key_never_goes_to_another_host(write, monkeypatch, model, key):
    for provider in ("OPENAI", "ANTHROPIC", "DEEPSEEK", "GOOGLE", "OLLAMA", "AZURE_OPENAI", "OPENROUTER"):
        monkeypatch.setenv(f"{provider}_API_KEY", "providers-own")
    for token in ("ANTHROPIC_AUTH_TOKEN", "AZURE_OPENAI_AD_TOKEN"):
        monkeypatch.setenv(token, "providers-own")
    monkeypatch.setenv("OPENAI_API_VERSION", "1")
    monkeypatch.setenv("TEAM", "blue-team")
    with Recorder() as host:
        headers = 'headers = {x-team = "${TEAM}"}'
        write(f'[models.a]\nmodel = "{model}"\nbase_url = "{host.url}"\n{headers}\n{key}')
        chat = resolve_model("a")
        with pytest.raises(Exception, match=r"400|scripted failure"):
            chat.invoke("Hi")
    request = host.seen[0]
    assert "providers-own" not in request and "blue-team" in request and (SECRET in request) == bool(key)


def test_settings_are_part_of_a_models_identity_and_its_price_and_key_are_not(write, monkeypatch):
    identities = []
    for old, new in [("", ""), ("1.25", "3"), ("0.25", "0.5")]:
        write(WORK.replace(old, new))
        monkeypatch.setenv("GATEWAY", f"another-key-{new}")
        identities.append(model_identity(resolve_model("work")))
    assert identities[0] == identities[1] != identities[2]


DEFAULTS = f"""{WORK}
[models.big]
model = "big@URL"
[roles]
target = "work"
optimizer = "big"
[defaults]
seed = 7
concurrency = 2
answer-column = "gold"
[optimize]
out = "mine"
seed = 8
set = {{epochs = 1, batch_size = 5}}
"""


def test_the_command_and_its_function_take_the_same_defaults(write, tmp_path):
    write(DEFAULTS, "other.toml")
    tasks = tmp_path / "tasks.csv"
    tasks.write_text(tasks.read_text().replace("answer", "gold"))
    cli("optimize", "tasks.csv", "--config", "other.toml", "--set", "batch_size=6")
    stated = job("mine")
    assert (stated["agents"], stated["optimizer"], stated["seed"]) == (["work"], "big", 8)
    assert (stated["settings"]["epochs"], stated["settings"]["batch_size"]) == (1, 6)
    usage = optimize("tasks.csv", config="other.toml", settings={"batch_size": 6}).usage
    assert job("mine") == stated and usage["reused"] == usage["rollouts"]


def test_what_is_given_wins(write):
    write(DEFAULTS.replace("answer-column", "#") + '[eval]\nruns = 3\njudge = "absent"')
    assert cli("eval", "tasks.csv", "--model", "big", "--runs", "2", "--no-judge")["usage"]["rollouts"] == 40
    assert job("runs/eval")["agents"] == ["big"]
    assert evaluate("tasks.csv", "big", judge=None).usage["rollouts"] == 60


def test_another_file_names_models_for_a_node(write):
    write(WORK, "other.toml")
    with use_config("other.toml"):
        node = skill_agent("work")
    assert node.invoke({"messages": [("user", "Please say word1")]})["messages"][-1].text == "word1"
    with pytest.raises(InputError, match="unknown model 'work'"):
        skill_agent("work")


@pytest.mark.parametrize(
    "call", [lambda: evaluate("tasks.csv", "work"), lambda: cli("eval", "tasks.csv", "--model", "work")]
)
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            WORK + "temprature = 1",
            "unknown key 'temprature' in [models.work] of openclaw-skill.toml: did you",
        ),
        (WORK + "[modles.x]", "'modles'"),
        (WORK + "[roles]\nboss = 'work'", "'boss'"),
        (WORK + "[defaults]\nmax_costs = 1", "'max_costs'"),
        (WORK + "[eval]\nepochs = 1", "'epochs'"),
        (WORK + "[train.ppo]", "'train.ppo'"),
        (WORK + "[defaults]\nconcurrency = true", "concurrency in [defaults] of openclaw-skill.toml must be"),
        ("concurrency = 1\n" + WORK, "belongs under [defaults]"),
        (WORK.replace("output", "outptu"), "'outptu'"),
        (WORK.replace(", output = 10", ""), "needs output"),
        (WORK.replace("10", "-1"), "needs output"),
        (WORK.replace("model =", "modle ="), "'modle'"),
        (WORK.replace("0.25", "'hot'"), "bad setting 'temperature'"),
        (WORK.replace("GATEWAY", "UNSET_GATEWAY"), "UNSET_GATEWAY, which is not set"),
        (WORK.replace("GATEWAY", "sk-pasted"), "name of an environment variable"),
        (WORK + "api_key = 'sk-pasted'", "only read from the environment"),
        (WORK + "headers = {Authorization = 'Bearer sk-pasted'}", "only read from the environment"),
        (WORK + "extra_body = {api_key = 'sk-pasted'}", "only read from the environment"),
        (WORK.replace("URL", "URL?key=sk-pasted"), "holds a key"),
        (WORK.replace("URL", "gateway"), "must start with http"),
        (WORK + "api_key = sk-pasted", "not valid TOML: Invalid value (at line 8"),
    ],
)
def test_a_mistake_is_named_and_no_key_is_shown(write, server, call, text, cause):
    write(text)
    with pytest.raises(InputError, match=re.escape(cause)) as raised:
        call()
    assert "sk-pasted" not in str(raised.value) and not server.requests


def test_another_file_names_models_for_an_agent_that_is_imported(write, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    write(WORK, "other.toml")
    write("from openclaw_skill import skill_agent\ngraph = skill_agent('work')", "configured_app.py")
    assert cli("eval", "tasks.csv", "--agent", "configured_app.py:graph", "--config", "other.toml")["usage"][
        "cost"
    ]


def test_a_missing_file_is_an_error(write):
    with pytest.raises(InputError, match=r"cannot read absent\.toml"):
        cli("eval", "tasks.csv", "--config", "absent.toml")


def test_the_file_knows_every_command_and_every_option_that_they_share():
    root = get_command(app)
    stages = {f"train.{name}" for name in root.commands["train"].commands} - {"train.fsdp-config"}
    assert set(COMMANDS) == {*root.commands, *stages} - {"train"}
    assert options_of(root, "eval").keys() - {"out", "runs"} <= SHARED.keys()


@pytest.mark.parametrize("command", ["eval", "audit", "compare", "optimize", "search", "learn", "triggers"])
def test_python_accepts_every_option_of_its_command(write, command):
    options = options_of(get_command(app), command)
    values = {key: json.dumps(SHARED[key][0]()) if key in SHARED else "1" for key in options} | {"set": "{}"}
    write(f"[{command}]\n" + "".join(f"{key} = {values[key]}\n" for key in options))
    with pytest.raises((InputError, TypeError)) as raised:
        getattr(openclaw_skill, command.replace("eval", "evaluate"))("absent")
    assert "unknown key" not in str(raised.value)


@pytest.mark.parametrize(
    ("model", "path"),
    [
        ("mistral:7b", "/v1/chat/completions"),
        ("claude-sonnet:latest", "/v1/chat/completions"),
        ("anthropic:m", "/v1/messages"),
        ("ollama:m", "/api/chat"),
    ],
)
def test_a_gateway_is_spoken_to_as_the_file_says_and_not_as_a_name_suggests(write, model, path):
    with Recorder() as host:
        write(f'[models.a]\nmodel = "{model}"\nbase_url = "{host.url.removesuffix("/v1")}/v1"')
        with pytest.raises(Exception, match=r"400|scripted failure"):
            resolve_model("a").invoke("Hi")
    assert host.seen[0].splitlines()[0] == path
