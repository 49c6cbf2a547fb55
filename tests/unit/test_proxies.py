import pytest
from yarl import URL

from syncer.kube.auth.own_kubeconfig import proxy_for

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_direct"),
    [
        ("api.example.com", "", False),
        ("api.example.com", "*", True),
        ("api.example.com", "other, EXAMPLE.com ,", True),
        ("example.com", "example.com", True),
        ("notexample.com", "example.com", False),
        ("example.com", ".example.com", False),
        ("api.example.com", ".example.com", True),
        ("api.example.com", "*.example.com", True),
        ("api.example.com", "example.com:443", True),
        ("api.example.com:6443", "example.com:443", False),
        ("api.example.com", "10.0.0.0/8,::1,:", False),
        ("10.1.2.3", "10.0.0.0/8", True),
        ("11.1.2.3", "10.0.0.0/8,2.3,example.com", False),
        ("10.1.2.3:6443", "10.1.2.3:6443", True),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]", "2001:db8::1", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:443", False),
        ("localhost", "", True),
        ("127.0.0.2", "", True),
        ("[::1]", "", True),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(server, no_proxy, is_direct):
    chosen = proxy_for(URL(f"https://{server}"), "", {"HTTPS_PROXY": PROXY, "no_proxy": no_proxy})
    assert chosen == (None if is_direct else PROXY)
