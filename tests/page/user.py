"""What a user does on the page, and the tiny files that they bring."""

import base64
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from tests.pictures import blurred_pair, encode, hazy

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
SHARP = blurred_pair(96, 128)[1]
HAZY = encode(hazy(blurred_pair(192, 256)[1]))
DROP = """files => {
    const dataTransfer = new DataTransfer();
    const bytes = text => Uint8Array.from(atob(text), x => x.charCodeAt(0));
    for (const [name, text] of files) dataTransfer.items.add(new File([bytes(text)], name));
    document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
}"""


def payloads(files):
    return [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]


class User:
    def __init__(self, page):
        self.page = page

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def sees(self, selector, text):
        expect(self[selector]).to_contain_text(text)

    def pick(self, task):
        self.page.locator("#tasks label", has_text=task).click()

    def is_on(self, task):
        expect(self.page.get_by_role("radio", name=task)).to_be_checked()

    def drop(self, files):
        """Drop files, by name, and wait until the page has gone to them."""
        self["#files"].wait_for(state="attached")
        before = self.page.url
        self.page.evaluate(
            DROP, [[name, base64.b64encode(content).decode()] for name, content in files.items()]
        )
        expect(self.page).not_to_have_url(before)

    def start(self, control="#run"):
        """Press a button that makes jobs, and wait until the page has gone to them."""
        before = self.page.url
        self[control].click()
        expect(self.page).not_to_have_url(before)

    def run(self, control="#run"):
        self.start(control)
        expect(self["#headline"]).to_be_visible()

    @property
    def job_id(self):
        return parse_qs(urlsplit(self.page.url).fragment)["job"][0]

    def download(self):
        with self.page.expect_download() as download:
            self["#download"].click()
        return download.value.suggested_filename, Path(download.value.path()).read_bytes()

    def curl(self, folder):
        """Run the page's command in a folder."""
        script = f"export no_proxy='*'\n{self['#curl'].text_content()}"
        return subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True, timeout=150)

    def drag(self, dx, dy):
        box = self[".viewport"].bounding_box()
        self.page.mouse.move(x := box["x"] + box["width"] / 2 - 60, y := box["y"] + box["height"] / 2)
        self.page.mouse.down()
        self.page.mouse.move(x + dx, y + dy, steps=2)
        self.page.mouse.up()

    def until(self, expression):
        """Wait for a condition in the page. Playwright's own way needs eval, which the page forbids."""
        self.page.evaluate(
            f"""async () => {{
                for (const end = Date.now() + 60000; !({expression}); await new Promise(x => setTimeout(x, 30)))
                    if (Date.now() > end) throw new Error("The condition never held.");
            }}"""
        )
