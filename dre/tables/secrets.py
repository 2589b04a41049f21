"""Keep the passwords and tokens in a URL out of every message."""

import os
import re
from urllib.parse import unquote

Location = str | os.PathLike[str]

# Up to the last @, because people do not escape the @, / or # in a password.
_PASSWORD = re.compile(r"(://[^:/]*:)(.*)(?=@)", re.DOTALL)
_TOKEN = re.compile(r"(\b(?:https?|s3|gs|abfss?)://)([^:/@]+)(?=@)")
_PARAMETER = re.compile(r"([?&;][^=&;/]+=)([^&]*)")
# A secret shorter than this is also hidden, but only where it stands alone.
_SHORT = 4


def redact(location: Location) -> str:
    """The location as it may be shown: without a password, and without the values of a URL's parameters."""
    text = os.fspath(location)
    if "://" in text:
        for pattern in (_PASSWORD, _TOKEN, _PARAMETER):
            text = pattern.sub(r"\1***", text)
    return text


def scrub(message: object, location: Location) -> str:
    """The first line of a library's message about `location`, without its secrets."""
    url = os.fspath(location)
    text = str(message).replace(url, redact(url))
    if "://" in url:
        secrets = [match[2] for pattern in (_PASSWORD, _TOKEN, _PARAMETER) for match in pattern.finditer(url)]
        # A driver that splits an unescaped password in the wrong place quotes a piece of it as the host.
        pieces = {piece for secret in secrets for piece in (secret, unquote(secret), *re.split("[@/:#?;=]", secret))}
        for piece in sorted(filter(None, pieces), key=len, reverse=True):
            text = re.sub(re.escape(piece) if len(piece) >= _SHORT else rf"\b{re.escape(piece)}\b", "***", text)
    return text.strip().partition("\n")[0][:300].rstrip(".")
