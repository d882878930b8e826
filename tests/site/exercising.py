"""Working on an exercise as a reader does."""

from playwright.sync_api import Page, expect
from runners import PATIENCE_MS, Runner

VECTORS = "practice/exercises-vectors/"
OVERVIEW = "practice/exercises/"


class Exercise(Runner):
    def __init__(self, page: Page, name: str) -> None:
        super().__init__(page.locator(f"[data-exercise={name}]"))
        self.key = f"triton-measured:exercise:{name}"
        self.badge = self.element.locator(".tm-exercise__solved")
        self.element.scroll_into_view_if_needed()
        self.editor.wait_for()

    def check(self) -> str:
        """The status line, once the check is over."""
        self.press("Check")
        button = self.element.get_by_role("button", name="Check", exact=True)
        expect(button).to_have_attribute("aria-disabled", "false", timeout=PATIENCE_MS)
        return self.status.inner_text()

    def stored(self) -> str | None:
        return self.element.page.evaluate("key => localStorage.getItem(key)", self.key)
