"""Keys, tokens and passwords, found by their format or by what they are called."""

import functools
import re
from collections.abc import Iterator

from openclaw_skill.skills.privacy.finding import Finding

SECRET = "SECRET"
_START = r"(?<![A-Za-z0-9])"
# Issuers that detect-secrets lacks, and keys of any length, since a transcript may have cut one short.
_PREFIXED = (
    rf"{_START}(?:(?:sk|xai|pplx|tvly|glpat|xox[a-z]|xapp|pypi)-(?=[\w-]{{0,80}}\d)|[sr]k-(?:ant|proj|live|test)-"
    r"|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|whsec_|AIza|ya29\."
    r"|(?:sk|hf|gsk|npm|lsv2|e2b|r8|dop_v1|shpat)_(?=\w{0,40}[A-Za-z0-9]{16}))[\w-]{6,}"
)
_PRIVATE_KEY = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----"
    r"(?:[\s\S]{0,10000}?-----END [A-Z ]*-----|(?:\s+[A-Za-z0-9+/=]{16,})*)"
)
_REST_OF_TOKEN = re.compile(r"[\w-]*")
_BARE = r"""(?:[^\s"'`\\,;&]|&(?=\w+(?![\w=])))+"""  # up to a URL's next parameter, or the next command
_VALUE = rf"""(?:\\?(?P<quote>["'`])(?P<quoted>\S[^\n]{{0,200}}?)\\?(?P=quote)|(?P<bare>{_BARE}))"""
_NAMED = re.compile(
    rf"""(?<![\w-])(?=(?P<name>(?:(?i:api|access|secret|licen[cs]e) )?[\w-]{{2,60}})\\?["'*]{{0,2}}"""
    rf"""(?P<sign>[ \t]{{0,3}}[:=]\*{{0,2}}[ \t]{{0,3}}| is:? | ){_VALUE})"""
)
_IN_PLACE = re.compile(
    r"://[^\s/:@]*:(?P<url>[^\s/]+)@"
    r"|\bcurl\b[^\n]{0,300}?\s(?:-u|--user)[ =]?[\"']?[^\s:]+:(?P<login>[^\s\"'\\]+)"
    r"|\b(?:mysql\w*\b[^\n]{0,200}?\s-p|sshpass -p ?)[\"']?(?P<option>[^\s\"'\\]+)"
    r"|(?i:authorization)\\?[\"']?: *\\?[\"']?(?i:bearer|basic|token) +(?P<header>[\w.~+/=-]{4,})"
    r"|\b(?i:bearer) +(?P<bearer>(?=[\w.~+/=-]*\d)[\w.~+/=-]{6,})"
    r"|\b(?i:(?:key|token|secret|password) (?:for|of|to) (?:[\w.-]+ ){0,3}?[\w.-]+(?: is:?|:)) [\"'`]?"
    r"(?P<described>(?=\S*?[A-Za-z]\d\d?[A-Za-z]+\d)[^\s\"'`\\]{7,}(?<![.,;)]))"
)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_LONGEST_RANDOM_PIECE = 2.7  # on average; a name such as Float16ToInt32Cast has longer ones
_NAME_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"\w*(?:password|passwd|passphrase|secret|token|(?:api|access|private|secret)key)"
    r"|pass|pwd?|pat|credentials?|creds|auth|cookie|key|dsn"
)
_NO_SECRET = re.compile(
    r"(?:sort|primary|foreign|partition|cache|public|group|join|lookup|row) key$"
    r"|(?:eos|bos|pad|next|page|max) token$"
    r"|\b(?:file|path|dir|url|uri|name|env|type|header|length|count|limit|sock|field|column|id|rate|mode)$"
)
_STOCK_VALUES = "true false none null empty required optional string default example postgres password secret"
_NO_LITERAL = re.compile(r"\$[{(]|<.*>$|\.\.\.|\*+$|(?:\.{0,2}/|~/|[A-Z]:\\)(?!.*(?:[A-Za-z0-9]{20}|\+))")
_CODE = re.compile(
    r"\$(?:[A-Z_\d]+|[a-z_]+$)|[<{%\[(]|(?i:your)[_ -]|[A-Za-z_.]+[(\[]|[A-Z_]+_(?:KEY|TOKEN|PASSWORD)$"
    r"|(?:self|args|config|settings|process\.env)\.\w+$"
)
_WORDS = re.compile(r"[^\W\d]+(?:[-./ '][^\W\d]+)*|[\d.,:-]{1,5}")
_MIXED = re.compile(r"[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z]+[a-z]+[A-Z]")


def credentials_in(text: str) -> Iterator[Finding]:
    for pattern in _formats():
        for match in pattern.finditer(text):
            rest = _REST_OF_TOKEN.match(text, match.end())
            yield Finding(match.start(), rest.end() if rest else match.end(), SECRET)
    for match in _LONG_RUN.finditer(text):
        if _is_random(match[0]):
            yield Finding(*match.span(), SECRET)
    for match in _IN_PLACE.finditer(text):
        if match.lastgroup and not _is_stand_in(match[match.lastgroup]):
            yield Finding(*match.span(match.lastgroup), SECRET)
    for match in _NAMED.finditer(text):
        if is_secret_name(name := match["name"]):
            part = "quoted" if match["quote"] else "bare"
            value = match[part] if match["quote"] else match[part].rstrip(".:?)]}")
            if _gives_a_secret(name, match["sign"], value, bool(match["quote"])):
                yield Finding(match.start(part), match.start(part) + len(value), label_for(name))


def label_for(name: str) -> str:
    """A variable's name tells the skill's reader where to get the value."""
    return name if re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", name) else SECRET


@functools.lru_cache(maxsize=10_000)
def is_secret_name(name: str) -> bool:
    parts = _parts(name)
    return any(map(_SECRET_WORD.fullmatch, parts)) and not _NO_SECRET.search(" ".join(parts))


def could_be_secret(value: str) -> bool:
    """Not a placeholder, a path, or a word that every set-up has."""
    return len(value) >= 4 and not _NO_LITERAL.match(value) and value.lower() not in _STOCK_VALUES.split()


def is_opaque(value: str) -> bool:
    """Like nothing that a person would read, whatever it is called."""
    readable = re.search(r"\s|://|\.[a-z]{2,4}$|\d\.\d|^\d{4}-\d\d-", value)
    return len(value) >= 6 and could_be_secret(value) and not readable and bool(_MIXED.search(value))


def _is_random(run: str) -> bool:
    """Capitals, small letters and digits in no order. A hash has only one case."""
    has_all = all(re.search(kind, run) for kind in ("[A-Z]", "[a-z]", r"\d"))
    return has_all and len(run) <= _LONGEST_RANDOM_PIECE * len(_PIECE.findall(run))


def _gives_a_secret(name: str, sign: str, value: str, quoted: bool) -> bool:
    """The vaguer the name and the sign, the more the value itself must look like a secret."""
    if not could_be_secret(value) or _is_stand_in(value):
        return False
    if not (name.isupper() or _SECRET_WORD.fullmatch(_parts(name)[-1])):  # such as token_budget
        return len(value) >= 8 and is_opaque(value)
    if name.lower() in ("key", "pass", "pat", "auth", "cookie"):
        return len(value) >= 12 and is_opaque(value)
    password = "pass" in name.lower()
    if sign == " " and not name.startswith("--"):
        return is_opaque(value) and (password or len(value) >= 8)
    certain = (quoted or sign == "=" or name.startswith("--")) and (password or name.isupper())
    return certain or not _WORDS.fullmatch(value)


def _is_stand_in(value: str) -> bool:
    return bool(_NO_LITERAL.match(value) or _CODE.match(value))


def _parts(name: str) -> list[str]:
    return [part.lower() for part in _NAME_PART.findall(name)]


@functools.cache
def _formats() -> list[re.Pattern[str]]:
    """Only the detectors' patterns are used, never their checks over the network."""
    from detect_secrets.plugins import (
        aws,
        azure_storage_key,
        discord,
        gitlab_token,
        mailchimp,
        sendgrid,
        slack,
        square_oauth,
        telegram_token,
        twilio,
    )  # fmt: skip

    detectors = (
        aws.AWSKeyDetector, azure_storage_key.AzureStorageKeyDetector, discord.DiscordBotTokenDetector,
        gitlab_token.GitLabTokenDetector, mailchimp.MailchimpDetector, sendgrid.SendGridDetector,
        slack.SlackDetector, square_oauth.SquareOAuthDetector, telegram_token.TelegramBotTokenDetector,
        twilio.TwilioKeyDetector,
    )  # fmt: skip
    own = (_PREFIXED, _PRIVATE_KEY, rf"{_START}eyJ[\w-]{{8,}}(?:\.[\w-]+){{1,4}}")
    return [*map(re.compile, own), *(pattern for detector in detectors for pattern in detector.denylist)]
