"""Who is let in, and what a slow page is sent. Every connection is to the test's own server."""

import http.client
import os
from urllib.parse import urlsplit

import psutil
import pytest
from support.viewing import Program, eventually
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

import vastmesh as vm
from vastmesh.viewer.fronts.server import Server

SHOWN = '{"event_type": "shown"}'


@pytest.fixture
def server():
    with Server(0) as server:
        yield server


def get(url, target=None, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    connection.request("GET", target or f"/?{parts.query}", headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read(), response.headers


def open_socket(url, **options):
    return connect(url.replace("http", "ws", 1), proxy=None, **options)


def test_it_listens_on_loopback_with_a_port_and_a_token_of_its_own(server):
    with Server(0) as other:
        first, second = urlsplit(server.url), urlsplit(other.url)
        assert first.port != second.port and first.query != second.query
        assert get(server.url, f"/?{second.query}")[0] == 403
    listening = [each.laddr for each in psutil.Process().net_connections() if not each.raddr]
    assert [each.ip for each in listening if each.port == first.port] == ["127.0.0.1"]
    with pytest.raises(vm.InputError, match=f"port {first.port}"):
        Server(first.port)


def test_the_page_needs_the_token_and_its_own_origin(server):
    status, body, headers = get(server.url)
    assert status == 200 and b"<canvas>" in body
    assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    token = urlsplit(server.url).query
    for target in ("/", "/?token=", f"/?{token[:-1]}", f"/?{token}x", "/?token=%C3%A9", "/page.js"):
        status, body, _ = get(server.url, target)
        assert status == 403 and b"canvas" not in body
    assert get(server.url, f"/../page.js?{token}")[0] == 404
    for origin in ("http://example.invalid", "null", "http://127.0.0.1:1"):
        assert get(server.url, Origin=origin)[0] == 403
    assert get(server.url, Host="example.invalid", Origin="http://example.invalid")[0] == 403
    through_a_tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert get(server.url, **through_a_tunnel)[0] == 200


def test_the_socket_needs_the_token_and_its_own_origin(server):
    own = server.url.partition("/?")[0]
    refused = [(own + "/", own), (server.url + "x", own), (server.url, "http://example.invalid")]
    for url, origin in [*refused, (server.url, "http://127.0.0.1:1"), (server.url, "null")]:
        with pytest.raises(InvalidStatus, match="403"):
            open_socket(url, origin=origin)
    assert not server.is_wanted
    with open_socket(server.url, origin=own):
        eventually(lambda: server.is_wanted)


@pytest.mark.parametrize(
    "message",
    [
        "not json",
        '{"event_type": "close"}',
        '{"event_type": "wheel", "dy": 1e999}',
        '{"event_type": "resize", "size": [100000, 100000]}',
        '{"event_type": "resize", "size": [0, 5]}',
        '{"event_type": "key_down", "key": 5}',
        '{"event_type": "key_down", "key": "%s"}' % ("w" * 5000),
    ],
    ids=lambda message: message[:50],
)
def test_a_bad_message_ends_its_connection_alone(server, message):
    with open_socket(server.url) as good, open_socket(server.url) as bad:
        bad.send(message)
        with pytest.raises(ConnectionClosedError):
            bad.recv(10)
        assert server.messages.get(timeout=10).event_type == "focus_out"
        good.send('{"event_type": "key_down", "key": "f"}')
        assert server.messages.get(timeout=10).key == "f"


def test_a_slow_page_skips_to_the_newest_frame_and_holds_up_no_other(server):
    with open_socket(server.url) as slow, open_socket(server.url) as quick:
        for number in range(50):
            server.publish(b"%d" % number, "")
            assert quick.recv(10) == b"%d" % number
            quick.send(SHOWN)
        quick.close()
        eventually(lambda: not server.is_wanted)
        slow.recv(10), slow.recv(10)
        with pytest.raises(TimeoutError):
            slow.recv(0.2)
        slow.send(SHOWN)
        assert slow.recv(10) == b"49"


def test_a_better_picture_never_replaces_a_later_frame(server):
    first, second = b"first", b"second"
    with open_socket(server.url) as page:
        server.publish(first, "")
        assert page.recv(10) == first
        server.publish(second, "")
        server.improve(first, b"first, sharp")
        assert page.recv(10) == second
        server.improve(second, b"second, sharp")
        page.send(SHOWN)
        assert page.recv(10) == b"second, sharp"


def test_the_address_comes_before_the_model_is_opened(tmp_path):
    os.mkfifo("never.json")  # Reading it waits for a writer.
    with Program("-m", "vastmesh", "view", "never.json", "--serve", cwd=tmp_path) as program:
        assert get(program.line_with("http://"))[0] == 200
