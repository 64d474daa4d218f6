"""Chromium and Firefox behind the same few actions, so that one test runs in both."""

import contextlib
import shutil
import socket
import time

import pytest
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "dom.push.connection.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}


class Reader:
    def all(self, selector, read="it.textContent"):
        """Of the elements that are shown."""
        found = f"[...document.querySelectorAll({selector!r})].filter((it) => it.checkVisibility())"
        return self.evaluate(f"{found}.map((it) => {read})")

    def sees(self, selector, expected, read="it.textContent"):
        """A browser tells the page of an opened row, or of a step back, a moment later."""
        deadline = time.monotonic() + 10
        while (found := self.all(selector, read)) != expected and time.monotonic() < deadline:
            time.sleep(0.05)
        assert found == expected


class InChromium(Reader):
    def __init__(self, page):
        self.page = page
        self.evaluate, self.back, self.visit = page.evaluate, page.go_back, page.goto
        self.press = page.keyboard.press

    def open(self, url, width):
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.goto(url)

    def type(self, selector, text):
        self.page.locator(selector).press_sequentially(text)


class InFirefox(Reader):
    def __init__(self, firefox):
        self.firefox = firefox
        self.back, self.visit = firefox.go_back, firefox.navigate

    def open(self, url, width):
        self.firefox.set_window_rect(width=width, height=800)
        self.firefox.navigate(url)

    def evaluate(self, expression):
        return self.firefox.execute_script(f"return {expression}", sandbox=None)

    def type(self, selector, text):
        self.firefox.find_element("css selector", selector).send_keys(text)

    def press(self, key):
        key = getattr(Keys, key.upper())
        self.firefox.actions.sequence("key", "keyboard").key_down(key).key_up(key).perform()


@contextlib.contextmanager
def firefox(folder):
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not installed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    log = str(folder / "firefox.log")
    driver = Marionette(bin=path, port=port, headless=True, prefs=OFFLINE, workspace=str(folder), gecko_log=log)
    try:
        driver.start_session()
        yield driver
    finally:
        profile = driver.instance.profile
        driver.cleanup()
        profile.cleanup()
