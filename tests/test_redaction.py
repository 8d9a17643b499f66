from openclaw_skill.redaction import redact


def test_a_password_that_holds_an_at_sign_is_removed_whole():
    assert redact("m@http://me:p@ssword@127.0.0.1/v1") == "m@http://***@127.0.0.1/v1"


def test_a_key_with_a_stray_newline_is_removed(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-private-value\n")
    assert redact(repr(b"Bearer sk-private-value\n")) == repr(b"Bearer ***\n")


def test_a_key_in_a_urls_query_is_removed():
    url = "m@http://127.0.0.1/v1?version=2&api-key={}&max_tokens=9"
    assert redact(url.format("private")) == url.format("***")
