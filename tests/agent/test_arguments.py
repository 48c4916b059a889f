import pytest
from requests.utils import get_auth_from_url
from urllib3.util import parse_url

from agent.cli import proxy_url


@pytest.mark.parametrize(
    ("typed", "login"),
    [
        ("proxy:3128", ("", "")),
        ("http://LAB\\bob:p@ss:w@proxy:3128/", ("LAB\\bob", "p@ss:w")),
        ("LAB%5Cbob:a/b#c?@proxy:3128", ("LAB\\bob", "a/b#c?")),
    ],
)
def test_a_proxys_login_is_never_taken_for_its_host(typed, login):
    url = proxy_url(typed)
    assert (parse_url(url).netloc, get_auth_from_url(url)) == ("proxy:3128", login)
