"""Downloads a job's URL inputs. The advertised Python runs this text, with the job's rights.

So it uses the standard library alone, and nothing newer than Python 3.6.
"""

import http.client
import json
import shutil
import sys
import urllib.parse
import urllib.request


def fetch(path: str, url: str) -> None:
    # Only these handlers, so that neither a URL nor a redirect can name a file or another scheme.
    opener = urllib.request.OpenerDirector()
    for handler in (
        urllib.request.ProxyHandler,
        urllib.request.UnknownHandler,
        urllib.request.HTTPHandler,
        urllib.request.HTTPSHandler,
        urllib.request.HTTPRedirectHandler,
        urllib.request.HTTPDefaultErrorHandler,
        urllib.request.HTTPErrorProcessor,
    ):
        opener.add_handler(handler())
    address = urllib.parse.quote(url, safe="%/:=&?~#+!$,;'@()*[]")
    with opener.open(address, timeout=120) as response, open(path, "wb") as file:
        shutil.copyfileobj(response, file)
        if response.length:
            raise OSError("the server broke off before the end of the file")


def main() -> None:
    for path, url in json.load(sys.stdin):
        try:
            fetch(path, url)
        except (OSError, ValueError, http.client.HTTPException) as error:
            sys.exit(f"Cannot fetch {url.partition('?')[0]}: {error}")


if __name__ == "__main__":
    main()
