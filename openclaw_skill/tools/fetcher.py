"""Runs inside the sandbox, on any Python 3: prints the page at a URL as JSON."""

import base64
import json
import string
import sys
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen

if __name__ == "__main__":
    try:
        # As a browser does with an address that holds spaces or letters outside ASCII.
        parts = urlsplit(sys.argv[1].strip())
        url = quote(parts._replace(netloc=parts.netloc.encode("idna").decode()).geturl(), string.punctuation)
        with urlopen(Request(url, headers={"User-Agent": "openclaw-skill"}), timeout=30) as response:
            body, headers = base64.b64encode(response.read(1_000_000)).decode(), response.headers
            print(json.dumps([headers.get_content_type(), headers.get_content_charset(), body]))
    except Exception as error:
        sys.exit(f"Could not fetch {sys.argv[1]}: {error}")
