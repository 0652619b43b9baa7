"""Drives the consent page and the WordPress login in a Playwright browser context."""

from typing import Any
from urllib.parse import parse_qsl, urlsplit

LOGIN_PASSWORD = "correct horse"


class BrowserUser:
    """A user with a separate cookie store. Records the Application Password that WordPress issues."""

    def __init__(self, context: Any, login: str | None = None) -> None:
        self.page, self.login = context.new_page(), login
        self.password: str | None = None
        self.page.on("request", self.record_password)

    def record_password(self, request: Any) -> None:
        if urlsplit(request.url).path.endswith("/oauth/wordpress"):
            self.password = dict(parse_qsl(request.post_data or request.url)).get("password", self.password)

    def click_button(self, label: str) -> None:
        self.page.get_by_role("button", name=label).click()

    def submit_token(self, consent_url: str, token: str) -> None:
        self.page.goto(consent_url)
        self.page.get_by_label("a token from").fill(token)
        self.page.keyboard.press("Enter")

    def open_wordpress_login(self, consent_url: str) -> None:
        self.page.goto(consent_url)
        self.click_button("Sign in with WordPress")
        self.page.wait_for_url("**/wp-login.php*")

    def submit_login_form(self) -> None:
        # The page's script moves the focus on a timer, which would split typed text between the fields.
        for selector, value in ("#user_login", self.login), ("#user_pass", LOGIN_PASSWORD):
            self.page.locator(selector).evaluate("(field, value) => field.value = value", value)
        self.click_button("Log In")
        self.page.wait_for_url("**/authorize-application.php*")

    def authorize_in_wordpress(self, consent_url: str, button_label: str = "Yes, I approve") -> None:
        self.open_wordpress_login(consent_url)
        self.submit_login_form()
        self.click_button(button_label)

    def get_redirect_params(self) -> dict[str, str]:
        """Waits for the redirect to the OAuth client, and returns its query parameters."""
        self.page.wait_for_url("http://127.0.0.1:*/**")
        return dict(parse_qsl(urlsplit(self.page.url).query))

    def get_error_message(self) -> str:
        self.page.wait_for_url("**/oauth/**")
        return str(self.page.get_by_role("alert").inner_text())
