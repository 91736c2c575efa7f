import json
import shutil

import pytest
from browsers import chromium


@pytest.fixture(scope="session")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("Chromium and its driver are not installed")
    with chromium() as started:
        yield started


@pytest.fixture
def open_page(browser, tmp_path):
    """Opens some HTML. Afterwards, it must have asked for nothing else and logged no error."""
    file = tmp_path / "page.html"

    def open_(html, fragment=""):
        file.write_text(html, encoding="utf-8")
        browser.get("about:blank")  # or a new fragment alone would not load the file again
        browser.get_log("performance")
        browser.get(file.as_uri() + fragment)
        return browser

    yield open_
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert asked - {"data:,"} == {file.as_uri()}
    assert browser.get_log("browser") == []
