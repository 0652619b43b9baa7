"""A minimal OAuth client. Each method sends one request, so a test can act between the steps of a flow."""

import json
import re
from email.message import Message
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

from .client import STATELESS_REVISION, Client, Json
from .web import MCP_URL

PUBLIC_URL_CONFIG = f'\n[server]\nurl = "{MCP_URL}"\n'
# The example of RFC 7636.
CODE_VERIFIER = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
CODE_CHALLENGE = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"


class ConsentForm(NamedTuple):
    csrf_cookie: str
    sealed_request: str


class OAuthClient:
    """Registers itself with the MCP server at `url`."""

    def __init__(
        self, url: str = MCP_URL, redirect_uri: str = "https://app.example/back", name: str = "Test app"
    ) -> None:
        self.url, self.redirect_uri = url, redirect_uri
        status, registration = self.post_to_endpoint("register", {"client_name": name, "redirect_uris": [redirect_uri]})
        assert status == 201, registration
        self.client_id: str = registration["client_id"]

    def send_http(
        self, endpoint: str, body: Json | str | None = None, cookie: str | None = None
    ) -> tuple[int, Message, str]:
        """Returns the status, headers and body. A string `body` is sent as a form, and None makes a GET request."""
        form_headers = {"Content-Type": "application/x-www-form-urlencoded"} if isinstance(body, str) else {}
        with Client(url=self.url) as client:
            response = client.send_http(
                body.encode() if isinstance(body, str) else body,
                "GET" if body is None else "POST",
                {"Cookie": cookie, **form_headers},
                f"{client.path}/oauth/{endpoint}",
            )
            return response.status, response.headers, response.read().decode()

    def post_to_endpoint(self, endpoint: str, body: Json | str) -> tuple[int, Json]:
        status, headers, text = self.send_http(endpoint, body)
        assert headers["Cache-Control"] == "no-store", text
        return status, json.loads(text)

    @property
    def authorization_query(self) -> str:
        identity = {"client_id": self.client_id, "redirect_uri": self.redirect_uri, "state": "a&b"}
        pkce = {"code_challenge": CODE_CHALLENGE, "code_challenge_method": "S256"}
        return urlencode({"response_type": "code"} | identity | pkce)

    @property
    def consent_url(self) -> str:
        return f"{self.url}/oauth/authorize?{self.authorization_query}"

    def fetch_consent_form(self) -> ConsentForm:
        status, headers, page = self.send_http(f"authorize?{self.authorization_query}")
        field = re.search(r'name="request" value="([^"]+)"', page)
        assert status == 200 and field, page
        return ConsentForm(headers["Set-Cookie"].split(";")[0], field[1])

    def submit_consent_form(self, form: ConsentForm, token: str) -> str:
        """Authenticates with the static `token`, and returns the authorization code."""
        fields = {"request": form.sealed_request, "action": "token", "token": token}
        status, headers, page = self.send_http("authorize", urlencode(fields), form.csrf_cookie)
        assert status == 303, page
        (code,) = parse_qs(urlsplit(headers["Location"]).query)["code"]
        return code

    def request_tokens(self, **fields: str) -> tuple[int, Json]:
        return self.post_to_endpoint("token", urlencode(fields | {"client_id": self.client_id}))

    def redeem_code(self, code: str) -> "Grant":
        status, tokens = self.request_tokens(grant_type="authorization_code", code=code, code_verifier=CODE_VERIFIER)
        assert status == 200, tokens
        return Grant(self, tokens)

    def sign_in_with_token(self, token: str) -> "Grant":
        return self.redeem_code(self.submit_consent_form(self.fetch_consent_form(), token))


class Grant:
    def __init__(self, oauth_client: OAuthClient, tokens: Json) -> None:
        self.oauth_client, self.tokens = oauth_client, tokens
        self.id = tokens["access_token"].removeprefix("mcpman_").split(".")[0]

    def create_client(self, revision: str = STATELESS_REVISION) -> Client:
        return Client(self.tokens["access_token"], self.oauth_client.url, revision)

    def call_tool(self, tool: str, /, **arguments: object) -> Json:
        with self.create_client() as client:
            return client.call_tool(tool, **arguments)

    def list_tool_names(self) -> set[str]:
        with self.create_client() as client:
            return {tool["name"] for tool in client.fetch_result("tools/list")["tools"]}

    def get_status(self) -> int:
        """Returns the HTTP status of a `tools/list` request with the access token."""
        with self.create_client() as client:
            return client.post_request("tools/list").status

    def refresh_tokens(self) -> int:
        """Returns the HTTP status of the token endpoint."""
        refresh_token = self.tokens["refresh_token"]
        status, tokens = self.oauth_client.request_tokens(grant_type="refresh_token", refresh_token=refresh_token)
        if status == 200:
            self.tokens = tokens
        return status
