"""Every key and number here is made up."""

import json
import random
import string

import pytest
from langchain_core.messages import ToolMessage

from openclaw_skill.skills import Skill
from openclaw_skill.skills.privacy import Scrubber
from openclaw_skill.tasks.generated import generate_tasks
from tests.support.models import tool_call

RANDOM = "q7Zx2LmP9vTk4RbW8nYc3HdF6sJg1AeU5oXi"
KEY_BLOCK = f"-----BEGIN RSA PRIVATE KEY-----\n{RANDOM}\n{RANDOM}\n-----END RSA PRIVATE KEY-----"
PRIVATE = [
    ("Use {} here", f"ghp_{RANDOM}"),
    ("Use {} here", "ghp_madeUpToken"),
    ("Use {} here", f"github_pat_{RANDOM}"),
    ("Use {}.", "sk-test-12345"),
    ("Use {} here", f"sk-ant-api03-{RANDOM}"),
    ("Use {} here", f"sk_live_{RANDOM}"),
    ("Use {} here", f"hf_{RANDOM}"),
    ("Use {} here", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("Use {} here", "xoxb-" + "1234-5678-abcDEF"),
    ("Use {} here", f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.{RANDOM}"),
    ("Save\n{}\nto a file", KEY_BLOCK),
    ("curl -H 'Authorization: Bearer {}' host", "opensesame"),
    ("curl -s -u ada:{} host", "opensesame"),
    ("psql postgres://ada:{}@db/main", "p@ssword"),
    ("GET /v1?page=2&api_key={}&n=1", "k3y9zz"),
    ("export DB_PASSWORD={}", "opensesame"),
    ("mysql -u root -p{} shop", "opensesame"),
    ("login --password {} now", "opensesame"),
    ('{{"apiKey": "{}"}}', "zq-81-k"),
    ("CACHE_PASSWORD={}", "$ecret99"),
    ("NEXT_AUTH_SECRET={}", "SUPER_SECRET_VALUE"),
    ("aws_secret_access_key = {}", f"/{RANDOM}+a/"),
    ("X-Api-Key: {}", "zq81kk"),
    ("My password is {}.", "hunter2"),
    ("Bill with API key {} today", "bk9f3a77c1"),
    ("Bill with acme_live_{} today", RANDOM),
    ("GET /file?sig={}&n=1", RANDOM[:20]),
    ("The key for the billing API is {}.", "bk9f3a77c1"),
    ("Token for staging: `{}`", "bk9f3a77c1"),
    ("Password: {} && ls", "Tr0ub4dor&3"),
    ("She is {}.", "123\u201145\u20116789"),
    ("Ring {}.", "+44\xa020\xa07946\xa00958"),
    ("Ring {}x12.", "202-555-0143"),
    ("Mail {}.", "ada.lovelace+x@example.com"),
    ("Mail <{}>", "jörg@beispiel.test"),
    *(("Ring {} today", phone) for phone in ("555-0123", "(555) 123-4567", "555.123.4567", "1-800-555-0199")),
    *(("Ring {}.", phone) for phone in ("+1 555 123 4567", "+44 20 7946 0958", "+4915112345678")),
    *(("Ring {}.", phone) for phone in ("020 7946 0958", "06 12 34 56 78", "415 555 2671", "5551234567")),
    ("phone: {}", "98765432"),
    *(
        ("Pay with {} 12/29", card)
        for card in ("4111 1111 1111 1111", "378282246310005", "1234-5678-9012-3456")
    ),
    ("card number {}", "9999 8888 7777 6666"),
    ("Pay to {} from here", "DE89 3704 0044 0532 0130 00"),
    ("Pay to {}.", "GB82WEST12345698765432"),
    ("IBAN {}", "DE00123456781234567890"),
    *(("She is {}.", number) for number in ("123-45-6789", "000-00-0001", "QQ123456C", "12345678Z")),
    ("SSN {}", "123456789"),
    ("passport no. {}", "X1234567"),
]
ORDINARY = [
    "On 2024-03-15 at 13:00, 15.03.2024, 03/15/2024, 01.02.2024 10:30 or 2024-03-15T10:00:00+02:00.",
    "Version 1.2.3, 10.20.30.4000, pkg@1.2.3, icon@2x.png, git@github.com:org/repo.git and 192.168.100.200.",
    "The sum is 1,234,567.89, $4111111111111111, 3.141592653589793, 100 200 3000 or 5+12345678901.",
    "Order 112-1234567-1234567, ORD-123-45-6789, INV-2024-0001, #100234, order 4111111111111111.",
    "git checkout 9fceb02d0ae598e95dc970b74767f19372d61af8 && sha256sum -c d41d8cd98f00b204e9800998ecf8427e",
    "Id 550e8400-e29b-41d4-a716-446655440000 at 1700000000000, in 2019 2020 2021 2022.",
    "ISBN 978-0-306-40615-7 was printed in 1999-2004.",
    "sorted(rows, key=len), sort --key=2,2n, max_tokens=512, sort_key='v2', PRIMARY KEY (id), key: value2",
    "password = os.environ['DB_PASSWORD'], TOKEN=$TOKEN, API_KEY=<your key>, api_key_env = 'GATEWAY'",
    "pass_rate=0.95, token_usage: 123456, auth_method=oauth2, MAX_TOKEN=4096, --token /run/secrets/token",
    "connect(password=args.password, token=self.token2), Qwen2ForCausalLM and Float16ToInt32Cast",
    "The key for the join is customer_id2. The key to success is base64-encoding it.",
    "Put `API_KEY=` in `.env`.",
    "The password is wrong. Each token is counted. Use a Bearer token, sk-learn and hf_hub_download.",
    "The card costs 1234567.50, the card 2024-03-15, and 0 13 * * 1 runs task-1234567890.sh",
]


@pytest.mark.parametrize(("sentence", "value"), PRIVATE)
def test_what_is_private_becomes_one_placeholder(sentence, value):
    scrub, text = Scrubber(), sentence.format(value)
    assert scrub(text, placeholder="<X>") == sentence.format("<X>")
    assert scrub(scrub(text)) == scrub(text)
    assert json.dumps(value, ensure_ascii=False)[1:-1] not in scrub(
        json.dumps(f"\n{text}", ensure_ascii=False)
    )


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_content_survives(text):
    assert Scrubber()(text) == text


def test_generated_tasks_survive():
    scrub = Scrubber()
    for task in generate_tasks(steps=3, train=10, val=1, test=1):
        scrub.read_files(task.files)
        assert scrub(task.prompt) == task.prompt


def test_commit_hashes_and_sums_survive():
    rng, scrub = random.Random(0), Scrubber()
    for _ in range(500):
        commit = "".join(rng.choices(string.hexdigits[:16], k=rng.choice([7, 12, 32, 40, 64])))
        text = f"git show {commit} # {rng.randrange(10**9)} + {rng.uniform(0, 10**6):.2f} = {rng.random()}"
        assert scrub(text) == text


def test_a_short_key_is_known_from_the_environment(monkeypatch):
    monkeypatch.setenv("BILLING_API_KEY", "b7x9")
    monkeypatch.setenv("DATABASE_URL", "postgres://ada:opensesame@db/main")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    monkeypatch.setenv("KEY_FILE", "signing.pem")
    scrubbed = Scrubber()("Try b7x9 or opensesame, not ab7x9f, false or signing.pem")
    assert scrubbed == "Try <BILLING_API_KEY> or <SECRET>, not ab7x9f, false or signing.pem"


def test_a_key_in_the_environment_needs_no_telling_name(monkeypatch):
    for name, value in {"ACME_SK": "abc91x77zq", "TERM": "xterm-256color", "MODEL": "SmolLM2-360M"}.items():
        monkeypatch.setenv(name, value)
    assert Scrubber()("abc91x77zq xterm-256color SmolLM2-360M") == "<ACME_SK> xterm-256color SmolLM2-360M"


def test_values_are_known_from_the_env_file_that_an_agent_read():
    scrub, call = Scrubber(), tool_call("exec", command="cat .env")
    settings = 'ACME=zq81kk\nexport DB_PW="open sesame"\nMODE=production\nREGION=eu-west-1\nPORT=8080'
    scrub.read_messages([call, ToolMessage(settings, tool_call_id=call.tool_calls[0]["id"])])
    scrubbed = scrub("run zq81kk 'open sesame' open%20sesame production eu-west-1:8080")
    assert scrubbed == "run <SECRET> '<DB_PW>' <DB_PW> production eu-west-1:8080"


def test_a_file_that_holds_only_a_token():
    scrub = Scrubber()
    scrub.read_files({"deploy/token.txt": b"zq81kk\n", "commit.txt": "9fceb02"})
    assert scrub("push zq81kk 9fceb02") == "push <SECRET> 9fceb02"


def test_what_the_user_wrote_stays():
    scrub = Scrubber(Skill("mine", "Mine.", "Escalate to help@example.com."))
    assert scrub("Ask help@example.com, not ada@example.com") == "Ask help@example.com, not <EMAIL>"
