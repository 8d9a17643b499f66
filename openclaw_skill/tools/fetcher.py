"""Runs inside the sandbox, on any Python 3: prints the page at a URL as JSON."""

import json
import sys
from urllib.request import Request, urlopen

if __name__ == "__main__":
    try:
        with urlopen(Request(sys.argv[1], headers={"User-Agent": "openclaw-skill"}), timeout=30) as response:
            text = response.read(1_000_000).decode(response.headers.get_content_charset("utf-8"), "replace")
            print(json.dumps({"type": response.headers.get_content_type(), "text": text}))
    except Exception as error:
        sys.exit(f"Could not fetch {sys.argv[1]}: {error}")
