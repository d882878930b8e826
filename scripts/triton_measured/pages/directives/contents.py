"""The parts of the course, each with its lessons."""

from markupsafe import Markup

from triton_measured.pages import course
from triton_measured.pages.catalogue import GALLERY_URL
from triton_measured.pages.markup import tag, with_code
from triton_measured.pages.page import Page
from triton_measured.pages.registry import directive


@directive
def contents(page: Page) -> Markup:
    """The gallery closes the last part."""
    parts, items = course.parts(page.project), []
    for part in parts:
        links = [(lesson.title.replace("'", "’"), lesson.url) for lesson in part.lessons]
        if part is parts[-1]:
            links.append(("The kernel gallery", GALLERY_URL))
        listed = [
            tag("li", tag("a", with_code(title), href=page.site_root + url)) for title, url in links
        ]
        items.append(tag("li", tag("strong", part.title), " ", part.summary, tag("ul", listed)))
    return tag("div", tag("ol", items), class_="tm-parts")
