"""MkDocs hooks that make the notebooks, as mkdocs-jupyter renders them, into pages of this site.

The plugin gives JupyterLab's markup, with 600 KB of styles and scripts from other hosts. We keep
the rendered cells, and put them in the site's own markup. It also leaves links as they were
written, so we resolve those: once for the page, and once for the copy that a reader downloads.
"""

import json
import posixpath
import re
from typing import Any
from urllib.parse import urljoin, urlsplit

from bs4 import BeautifulSoup, Tag
from markupsafe import Markup
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.plugins import event_priority
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

from triton_measured.pages.markup import join, tag
from triton_measured.records.errors import ProjectError

GUIDE = "practice/labs/index.md"

_LINK = re.compile(r"(?<![\w\]!])\[(?P<text>[^\[\]]+)\]\((?P<target>[^()\s]+)\)")


def on_files(files: Files, *, config: MkDocsConfig) -> None:
    for file in [file for file in files.documentation_pages() if _is_notebook(file)]:
        content = _download(file, files, config.site_url)
        files.append(File.generated(config, _download_path(file), content=content))


def on_page_markdown(markdown: str, *, page: Page, **_: Any) -> None:
    if _is_notebook(page.file):
        page.meta.update(json.loads(markdown)["metadata"].get("front_matter", {}))


@event_priority(50)  # before the glossary marks its terms
def on_page_content(html: str, *, page: Page, files: Files, **_: Any) -> str:
    if not _is_notebook(page.file):
        return html
    rendered = BeautifulSoup(html, "html.parser")
    cells = [
        _text_cell(text, page.file, files)
        if (text := cell.select_one(".jp-MarkdownOutput"))
        else _code_cell(cell)
        for cell in rendered.select(".jp-Notebook > .jp-Cell")
    ]
    return str(join(cells[:1], _offer(page.file, files), cells[1:]))


def _is_notebook(file: File) -> bool:
    return file.src_uri.endswith(".ipynb")


def _download_path(notebook: File) -> str:
    return f"{notebook.src_uri.removesuffix('.ipynb')}/{posixpath.basename(notebook.src_uri)}"


def _linked(target: str, notebook: File, files: Files) -> tuple[File, str] | None:
    """The file and the #anchor that a link leads to, or None if it leaves the site."""
    url = urlsplit(target)
    if url.scheme or url.netloc:
        return None
    beside = posixpath.join(posixpath.dirname(notebook.src_uri), url.path)
    file = files.get_file_from_path(posixpath.normpath(beside)) if url.path else notebook
    if file is None:
        raise ProjectError(f"docs/{notebook.src_uri}: the link to {target!r} leads to no file")
    return file, f"#{url.fragment}" if url.fragment else ""


def _download(notebook: File, files: Files, site_url: str | None) -> str:
    """With no outputs, which would answer the questions, and with links that work anywhere."""

    def from_anywhere(link: re.Match[str]) -> str:
        if (linked := _linked(link["target"], notebook, files)) is None:
            return link[0]
        if not site_url:
            return link["text"]
        return f"[{link['text']}]({urljoin(site_url, linked[0].url)}{linked[1]})"

    try:
        content = json.loads(notebook.content_string)
        for cell in content["cells"]:
            if cell["cell_type"] == "code":
                cell.update(outputs=[], execution_count=None)
            else:
                cell["source"] = _LINK.sub(from_anywhere, "".join(cell["source"]))
    except (ValueError, KeyError, TypeError) as error:
        raise ProjectError(f"docs/{notebook.src_uri} is not a notebook: {error!r}") from error
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


def _offer(notebook: File, files: Files) -> Markup:
    download = files.src_uris[_download_path(notebook)]
    button = tag(
        "a",
        "Download the notebook",
        class_="md-button md-button--primary",
        href=download.url_relative_to(notebook),
        download=posixpath.basename(download.src_uri),
    )
    how = None
    if guide := files.get_file_from_path(GUIDE):
        how = tag("a", "How to open it", class_="md-button", href=guide.url_relative_to(notebook))
    return tag("p", button, " ", how, class_="tm-lab-offer", data_search_exclude="")


def _text_cell(text: Tag, notebook: File, files: Files) -> Markup:
    for link in text.select("a[href]:not(.anchor-link)"):
        if linked := _linked(str(link["href"]), notebook, files):
            link["href"] = linked[0].url_relative_to(notebook) + linked[1]
    for permalink in text.select("a.anchor-link"):
        permalink["class"], permalink["title"] = "headerlink", "Link to this section"
    for answer in text.select("details"):
        answer["class"] = "question"
    for code in text.select(".highlight > pre"):
        code.name = "code"
        code.wrap(Tag(name="pre"))
    return Markup(text.decode_contents())


def _code_cell(cell: Tag) -> Markup:
    """The output is folded, since the reader is asked to predict it."""
    code = [Markup(pre.decode_contents().rstrip()) for pre in cell.select(".highlight-ipynb pre")]
    printed = "".join(pre.get_text() for pre in cell.select(".jp-OutputArea-output pre"))
    output = printed and tag(
        "details",
        tag("summary", "Output in the interpreter"),
        tag("div", tag("pre", tag("code", printed.rstrip())), class_="highlight no-copy"),
        class_="tm-fold",
        data_search_exclude="",
    )
    return tag(
        "div",
        tag("div", tag("pre", tag("code", code)), class_="highlight"),
        output,
        class_="tm-cell",
    )
