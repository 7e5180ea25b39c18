"""One ledger, one server and one browser for all these tests. A test that writes does so in a run of its own."""

import threading
from dataclasses import dataclass

import httpx
import pytest
from playwright.sync_api import sync_playwright

from ledger.html.app import server
from ledger.html.app.app import make_app
from ledger.html.app.guard import Keys
from ledger.store import Store
from tests.book import Book
from tests.ledger.html.app import mixed


@dataclass
class Served:
    address: str
    path: str
    book: Book
    token: str
    routes: list
    # The address of the pattern of the run `flattery`.
    pattern: str


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("served") / "it's mixed.db")
    with Book(path) as book, server.listening("127.0.0.1", 0) as listener:
        mixed.fill(book)
        pattern = f"/patterns/{book.ledger.discover('flattery').patterns[0].pattern_id}?run=flattery"
        app, keys = make_app(store := Store(path), labeller="a test"), Keys()
        running = server.server_of(app, keys)
        thread = threading.Thread(target=running.run, args=[[listener]])
        thread.start()
        yield Served(server.address_of("127.0.0.1", listener).rstrip("/"), path, book, keys.token, app.routes, pattern)
        running.should_exit = True
        thread.join()
        store.close()


@pytest.fixture
def client(served):
    with httpx.Client(base_url=served.address, timeout=120, trust_env=False) as made:
        made.get("/_/head", params={"token": served.token})
        yield made


@pytest.fixture(scope="module")
def driver():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(driver, chromium):
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    return driver.chromium.launch(executable_path=chromium, args=[rules, "--disable-background-networking"])


@pytest.fixture
def visit(browser, served, client):
    """Opens an address. A request to anywhere else, a script's error or a refusal by the policy fails the test."""
    trouble, pages = [], []

    def opened(address, **options):
        pages.append(page := browser.new_page(base_url=served.address, **options))
        page.context.add_cookies([{"name": n, "value": v, "url": served.address} for n, v in client.cookies.items()])
        page.on("request", lambda request: request.url.startswith(served.address) or trouble.append(request.url))
        page.on("console", lambda message: "status of 400" in message.text or trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.goto(address)
        return page

    yield opened
    for page in pages:
        page.close()
    assert trouble == []
