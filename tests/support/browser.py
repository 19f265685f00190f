"""Real Chromium, driven by Playwright. The `chromium` fixture gives a browser, and `tab` a page in it."""

from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.support.processes import program

# Chromium would otherwise call its maker at every start. No name resolves, so nothing can leave the machine.
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def launched():
    from playwright.sync_api import sync_playwright

    executable = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=_FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def tab(browser, **options):
    """A page with cookies of its own. `page.problems` lists script errors, and requests to other hosts."""
    context = browser.new_context(**{"viewport": {"width": 1360, "height": 900}} | options)
    page = context.new_page()
    page.problems = []

    def on_request(request):
        url = urlsplit(request.url)
        if url.scheme not in ("file", "data", "blob") and url.hostname != "127.0.0.1":
            page.problems.append(f"asked for {request.url}")

    def on_console(message):
        if "Content Security Policy" in message.text:
            page.problems.append(message.text)

    page.on("request", on_request)
    page.on("console", on_console)
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    try:
        yield page
    finally:
        context.close()
