"""Where the project's commands run, with its address if the build was given one."""

import shlex

from markupsafe import Markup

from triton_measured.pages.markup import join, tag, with_code
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive


@directive
def clone(page: Page) -> Markup:
    if not page.repository:
        words = "the one with `pyproject.toml`, from which this site was built."
        return tag("p", "Run these commands in the project’s folder: ", with_code(words))
    link = tag("a", "the project", href=page.repository)
    commands = f"git clone {shlex.quote(page.repository)} triton-measured\ncd triton-measured\n"
    return join(
        tag("p", "Clone ", link, ":"),
        tag("div", tag("pre", tag("code", commands)), class_="highlight"),
        tag("p", "Then, in that folder:"),
    )
