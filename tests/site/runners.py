"""Using a runner as a reader does."""

from playwright.sync_api import Locator, expect

PLAYGROUND = "practice/playground/"
PATIENCE_MS = 180_000
FIRST_LINK = "#code=1.eJzLzC3ILypRKCnKLMnP4-IqKMrMK9GA8PSSUzLLNAwNdBRMNHUUlM43KDzq7FAwtlfSBAAF_RIY"
FILL_STORAGE = """() => {
  for (let size = 2 ** 23, filler = ""; size >= 1; size /= 2) {
    try { localStorage.setItem("filler", filler + "x".repeat(size)); } catch { continue; }
    filler += "x".repeat(size);
  }
}"""


class Runner:
    def __init__(self, element: Locator) -> None:
        self.element = element
        self.editor = element.locator(".cm-content")
        self.status = element.locator(".tm-runner__status")
        self.output = element.locator(".tm-runner__output")
        self.problems = element.locator(".tm-runner__problems > li")
        self.warning = element.locator(".tm-draft__warning")
        self.earlier = element.locator(".tm-draft__earlier .tm-draft__text")

    def press(self, name: str) -> None:
        self.element.get_by_role("button", name=name, exact=True).click()

    def code(self) -> str:
        return "\n".join(self.editor.locator(".cm-line").all_text_contents())

    def write(self, code: str) -> None:
        self.editor.press("Control+a")
        self.element.page.keyboard.insert_text(code)

    def start(self, code: str | None = None) -> None:
        if code is not None:
            self.write(code)
        self.press("Run")

    def wait(self) -> str:
        """The status line, once the run is over."""
        run = self.element.get_by_role("button", name="Run", exact=True)
        expect(run).to_have_attribute("aria-disabled", "false", timeout=PATIENCE_MS)
        return self.status.inner_text()

    def run(self, code: str | None = None) -> str:
        """What it printed."""
        self.start(code)
        self.wait()
        return self.output.text_content() or ""
