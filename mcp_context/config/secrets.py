"""Secrets that are known by their shape, wherever they stand: in a log, a command, source code or JSON."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

# By the prefixes that their issuers give them.
_ISSUED = (
    r"sk-(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|sk-[A-Za-z0-9]{32,}",  # Anthropic, OpenAI and those who follow it
    r"(?:gsk_|xai-|pplx-|hf_|r8_)[A-Za-z0-9]{30,}",  # Groq, xAI, Perplexity, Hugging Face, Replicate
    r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b|ABSK[A-Za-z0-9+/=]{100,}",  # AWS
    r"AIza[\w-]{35,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}",
    r"gl(?:pat|dt|rt|ptt|oas|cbt)-[\w.-]{20,}",  # GitLab
    r"xox[abeprs]-[\w-]{10,}|xapp-\d-[\w-]{10,}|hooks\.slack\.com/(?:services|workflows|triggers)/[\w/]{20,}",
    r"[sr]k_(?:live|test|prod)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9+/=]{24,}",  # Stripe
    r"npm_[A-Za-z0-9]{36,}|pypi-AgE[\w-]{40,}|rubygems_[a-f0-9]{48}|dckr_pat_[\w-]{20,}",
    r"SG\.[\w-]{20,}\.[\w-]{30,}|SK[0-9a-f]{32}\b",  # SendGrid, Twilio
    r"(?:shp(?:at|ca|pa|ss)_|do[opr]_v1_|dapi|sbp_)[a-fA-F0-9]{32,}",  # Shopify, DigitalOcean, Databricks, Supabase
    r"(?:hv[sb]\.|dp\.pt\.|lin_api_|ntn_|glsa_|glc_|sntry[su]_|ATATT3|PMAK-)[\w+/=-]{30,}",  # Vault, Doppler and others
    r"AGE-SECRET-KEY-1[A-Z0-9]{50,}",
    r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]*",  # a JSON Web Token
)
_SECRET_NAME = (
    r"(?i:secret|passw(?:or)?d|passphrase|token|credentials?|[_.-](?:pass|pwd|auth)"
    r"|(?:api|access|secret|private|account|signing|encryption|master|license)[_-]?key(?:_base)?|key-data)"
)
_BLANK = r"[ \t]"
_QUOTE = r"""\\*["'`]"""  # perhaps escaped, inside JSON
# Each group is a secret, and what stands around it stays. A word also starts after the `\n` of a JSON string.
_SHAPES = (
    rf"(?:\b|\\[nrt])({'|'.join(_ISSUED)})",
    r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----((?s:.*?))(?:-----END |$)",
    r"://[^\s:/@\"']*:([^\s/\"'$<{][^\s/\"']*)@",
    r"\b(?:[Bb]earer|(?i:authorization)[\\\"': =]+(?i:basic|token)) ([\w.~+/-]{12,}=*)",
    r"curl [^\n]*?(?:-u|--user) [\"']?[^\s:]+:([^\s\"'$][^\s\"']*)",
    rf"(?:--(?:password|token|api-key|secret)|\blogin \S+\s+password){_BLANK}+([^\s\"'$<\\-][^\s\"'\\]{{3,}})",
)
_ASSIGNMENT = (
    rf"(?P<name>[\w.-]*{_SECRET_NAME})(?:{_QUOTE})?(?P<sign>{_BLANK}*(?::=|=>|[:=]){_BLANK}*)"
    rf"(?:{_QUOTE}(?P<quoted>[^\"'`\\\r\n]{{4,}})|(?P<bare>[^\s\"'`\\,;&]{{4,}}))"
)
_PAGING = re.compile(rb"(?i)page|next|continuation|cursor|sync")
_STANDS_FOR_A_VALUE = re.compile(rb"(?i)[$<{%\[(=*]|(?:true|false|null|none|undefined|string|boolean|number)\b")
_CODE = re.compile(rb"[A-Za-z_][\w.]*[(\[<]|[A-Za-z_]\w*(?:\??\.[A-Za-z_]+)+\W*$")
_NOT_A_NAME = re.compile(rb"\d.*[A-Za-z]|[A-Za-z].*\d")
_HIDDEN = re.compile(r"[^\r\n]")


def mask_secrets(text: str) -> str:
    """`text` with `*` for each character of a secret. Its length and its line breaks stay as they are."""
    data = text.encode(errors="surrogatepass")
    pieces, position = [], 0
    for start, end in _secrets_in(data):
        pieces += [_decoded(data[position:start]), _HIDDEN.sub("*", _decoded(data[start:end]))]
        position = end
    return "".join([*pieces, _decoded(data[position:])]) if pieces else text


def _secrets_in(data: bytes) -> Iterator[tuple[int, int]]:
    for found in _any_of(*_SHAPES, _ASSIGNMENT).finditer(data):
        span = found.span(found.lastindex)
        if found.lastgroup not in (b"quoted", b"bare") or _assigns_a_secret(found):
            yield span
        else:  # a value that is harmless as a whole may still hold a secret, as a URL does
            yield from (inner.span(inner.lastindex) for inner in _any_of(*_SHAPES).finditer(data, *span))


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _assigns_a_secret(found: Any) -> bool:
    """As opposed to code that passes one around, such as `token = read_token()` or `password: str`."""
    name, value = found[b"name"], found[found.lastindex][:200]
    if _PAGING.search(name) or _STANDS_FOR_A_VALUE.match(value):
        return False
    is_password = b"pass" in name.lower()
    if found.lastgroup == b"quoted":
        return is_password or name.isupper() or (len(value) >= 8 and b" " not in value)
    if _CODE.match(value) or value.rstrip(b")").lower().endswith(name.lower()):
        return False
    is_setting = found[b"sign"] == b"=" and name.isupper()
    return is_setting or (is_password and value.isalnum()) or bool(_NOT_A_NAME.search(value))


@cache
def _any_of(*shapes: str) -> Any:
    """One pass over the bytes, in time linear in their number."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile("|".join(shapes).encode(), options)
