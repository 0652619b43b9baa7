"""A mock of WordPress: static files on nginx over TLS. A Python mock would be slower than the servers under test."""

import base64
import http.client
import json
from pathlib import Path
from typing import Any

from environment import BenchmarkEnvironment

from support.process import find_free_port, run_command

SMALL_ID, LARGE_ID, SMALL_NOTES_ID, LARGE_NOTES_ID = 453, 454, 455, 456
SELECT_FILTER = ".notes |= map({term, html})"
# They give the same result.
RESULT_FIELDS = ["id", "name", "notes.term", "notes.html"]
USERNAME, PASSWORD = "mcp", "abcd EFGH 1234 ijkl MNOP 5678"
ENTITIES_PATH = "/wp-json/eqstdt/v1/entities"

ENGLISH_HTML = (
    '<p class="wp-block-paragraph">Before you change an <strong>encoder</strong> setting, measure the signal and '
    'write down what you saw. It&#8217;s easier to compare one change at a time; the <a href="https://example.com/'
    'reference/">reference</a> gives the limits for broadcast delivery at 1920×1080 and 48 kHz.</p>\n'
)
KOREAN_HTML = (
    "<p>설정을 바꾸기 전에 신호를 측정하고 결과를 기록해 둔다. 한 번에 하나씩 바꾸어야 비교하기 쉽다. 🎧</p>\n"
)


def build_post(post_id: int) -> dict[str, Any]:
    api = "https://example.com/wp-json/wp/v2"
    return {
        "id": post_id,
        "date": f"2024-05-{post_id % 28 + 1:02}T09:30:00",
        "slug": f"ffmpeg-notes-{post_id}",
        "status": "publish",
        "link": f"https://example.com/ffmpeg-notes-{post_id}/",
        "title": {"rendered": f"FFmpeg 방송 기술 노트 {post_id}: &#8220;tips&#8221; &amp; tricks"},
        "content": {
            "rendered": f"<h2>Step {post_id}</h2>\n{ENGLISH_HTML}{KOREAN_HTML}{ENGLISH_HTML}",
            "protected": False,
        },
        "excerpt": {"rendered": ENGLISH_HTML, "protected": False},
        "author": 2,
        "parent": None,
        "meta": {"rating": 4.5, "flags": {}},
        "categories": [3, 7],
        "tags": [11, 12, post_id % 50],
        "_links": {"self": [{"href": f"{api}/posts/{post_id}"}], "author": [{"href": f"{api}/users/2"}]},
    }


def encode_php_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace("/", "\\/")


def build_note(index: int) -> dict[str, Any]:
    html = f"<p>Measure the <strong>signal</strong> before step {index}. 신호를 측정한다.</p>"
    return {"id": index, "term": f"encoder-{index}", "html": html, "weight": 0.5, "tags": ["video", "audio"]}


def build_notes_entity(entity_id: int, size_bytes: int) -> dict[str, Any]:
    note_count = size_bytes // len(encode_php_json(build_note(1000)))
    return {"id": entity_id, "name": "FFmpeg", "notes": [build_note(1000 + index) for index in range(note_count)]}


def apply_select(entity: dict[str, Any]) -> dict[str, Any]:
    """Returns the expected output of `SELECT_FILTER`."""
    return entity | {"notes": [{"term": note["term"], "html": note["html"]} for note in entity["notes"]]}


LARGE_POST_COUNT = 10**6 // len(encode_php_json(build_post(1000)))
ENTITIES: dict[int, dict[str, Any]] = {
    SMALL_ID: build_post(SMALL_ID),
    LARGE_ID: {"id": LARGE_ID, "posts": [build_post(1000 + index) for index in range(LARGE_POST_COUNT)]},
    SMALL_NOTES_ID: build_notes_entity(SMALL_NOTES_ID, 2048),
    LARGE_NOTES_ID: build_notes_entity(LARGE_NOTES_ID, 10**6),
}


def encode_basic_authorization(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def create_certificates(directory: Path) -> None:
    def create_certificate(name: str, *flags: str | Path) -> None:
        key_flags = (
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
            "-nodes",
            "-keyout",
            directory / f"{name}.key",
        )
        run_command(
            "openssl", "req", "-x509", *key_flags, "-subj", f"/CN={name}", "-out", directory / f"{name}.pem", *flags
        )

    create_certificate("ca", "-addext", "keyUsage=critical,keyCertSign")
    extensions = "-addext", "basicConstraints=critical,CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"
    create_certificate("leaf", "-CA", directory / "ca.pem", "-CAkey", directory / "ca.key", *extensions)


class Upstream:
    def __init__(self, environment: BenchmarkEnvironment) -> None:
        directory, port, self.status_port = environment.directory / "upstream", find_free_port(), find_free_port()
        for entity_id, entity in ENTITIES.items():
            environment.write_file(f"upstream/www{ENTITIES_PATH}/{entity_id}", encode_php_json(entity))
        create_certificates(directory)
        temp_path_directives = (
            f"{kind}_temp_path {directory}/tmp;" for kind in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi")
        )
        configuration = f"""
            daemon off;
            pid {directory}/nginx.pid;
            events {{}}
            http {{
                {" ".join(temp_path_directives)}
                access_log off;
                default_type "application/json; charset=UTF-8";
                keepalive_requests 100000000;
                keepalive_timeout 1h;
                server {{
                    listen 127.0.0.1:{port} ssl;
                    ssl_protocols TLSv1.3;
                    ssl_certificate {directory}/leaf.pem;
                    ssl_certificate_key {directory}/leaf.key;
                    root {directory}/www;
                    if ($http_authorization != "{encode_basic_authorization(USERNAME, PASSWORD)}") {{ return 401; }}
                }}
                server {{
                    listen 127.0.0.1:{self.status_port};
                    stub_status;
                }}
            }}
        """
        path = environment.write_file("upstream/nginx.conf", configuration)
        environment.start_server("nginx", port, "/usr/sbin/nginx", "-e", "stderr", "-c", path)
        self.status_request_count = 0
        self.env = {
            "STDT_REST_BASE_URL": f"https://127.0.0.1:{port}",
            "STDT_REST_USERNAME": USERNAME,
            "STDT_REST_APPLICATION_PASSWORD": PASSWORD,
            "SSL_CERT_FILE": str(directory / "ca.pem"),
            "NODE_EXTRA_CA_CERTS": str(directory / "ca.pem"),
        }

    def read_counters(self) -> tuple[int, int]:
        """Returns nginx's connection count and request count, excluding the status requests."""
        connection = http.client.HTTPConnection("127.0.0.1", self.status_port, timeout=10)
        connection.request("GET", "/")
        connection_count, _, request_count = map(int, connection.getresponse().read().splitlines()[2].split())
        connection.close()
        self.status_request_count += 1
        return connection_count - self.status_request_count, request_count - self.status_request_count
