"""Chromium on one of the pages."""

import os
import subprocess
import sys
from dataclasses import dataclass, field
from urllib.parse import urlencode

from playwright.sync_api import Page, expect

TOKEN = "sésame 'ouvre'"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}


@dataclass
class Tab:
    """`url` is where the server's routes begin, with a slash at its end."""

    page: Page
    url: str
    faults: list = field(default_factory=list)

    def __post_init__(self):
        own = (self.url.rstrip("/"), "blob:", "data:")
        self.page.on("request", lambda to: to.url.startswith(own) or self.faults.append(to.url))
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("console", self._note)

    def _note(self, line):
        """What the content security policy blocks shows here. So does a refusal, which is fine."""
        if line.type == "error" and "responded with a status of 4" not in line.text:
            self.faults.append(line.text)

    def __getattr__(self, name):
        return getattr(self.page, name)

    def open(self, model=None, at=""):
        self.page.goto(self.url + at + (f"?{urlencode({'model': model})}" if model else ""))

    def choose(self, model):
        """From the list, which is quicker than opening the page again."""
        if (
            not self.page.locator(".bench").count()
            or self.page.locator(".chooser a[hidden]").count()
        ):
            self.open()
        self.page.locator(".bench").evaluate("bench => bench.remove()")
        link = self.page.locator(".chooser a", has=self.page.get_by_text(model, exact=True))
        link.first.click()
        expect(self.page.locator(".bench")).to_be_visible()

    def sign_in(self, token=TOKEN):
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def switch_to(self, name):
        self.page.get_by_role("radio", name=name, exact=True).check()

    def run(self):
        """Gives the place of the answers, once they are there."""
        self.press("Run")
        expect(self.page.locator(".answers[aria-busy], .answers .empty")).to_have_count(0)
        return self.page.locator(".answers")

    def raw_reply(self):
        return self.page.locator(".raw pre").text_content()

    def saved(self, click):
        with self.page.expect_download() as download:
            click()
        return download.value.path().read_bytes()

    def paste(self, language, folder):
        """Runs the code that is shown, and gives what it prints."""
        self.switch_to(language)
        code = self.page.locator(".snippet pre").text_content()
        assert TOKEN not in code
        assert code.replace("\n", "").isprintable()
        program = ["bash"] if language == "curl" else [sys.executable, "-I", "-S", "-X", "utf8"]
        variables = {"PATH": os.environ["PATH"], "TOKEN": TOKEN, "LC_ALL": "C.UTF-8"}
        done = subprocess.run(
            program,
            input=code.encode(),
            cwd=folder,
            env=variables,
            capture_output=True,
            check=False,
        )
        assert done.returncode == 0, (code, done.stderr)
        return done.stdout.decode().removesuffix("\n")

    def is_wider_than_the_screen(self):
        return self.page.evaluate("document.documentElement.scrollWidth > innerWidth")


def bars(place):
    """Each label, with the figure beside it."""
    labels, scores = (place.locator(each).all_text_contents() for each in (".label", ".score"))
    return list(zip(labels, scores, strict=True))
