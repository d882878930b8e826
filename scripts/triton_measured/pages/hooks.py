"""What only MkDocs can do for the extension: navigation, downloads and live reload."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import Abort
from mkdocs.livereload import LiveReloadServer
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page as SitePage

from triton_measured.pages import course, glossary, lesson, record_links, runner_files, site_folder
from triton_measured.pages.archives import archive, archive_path
from triton_measured.pages.excerpts import companions
from triton_measured.pages.measurements import Measurements
from triton_measured.pages.page import Page, require_no_mistakes
from triton_measured.records.errors import ProjectError
from triton_measured.records.project import Project
from triton_measured.records.results import own_folder
from triton_measured.runtime import bundle

EXTENSION = "triton_measured.pages.extension"


class Build:
    """One build's view of the project. Live reload starts a new one for each edit."""

    def __init__(self, root: Path, release: bool) -> None:
        self.measurements = Measurements(Project(root), release)
        self.pages: dict[str, Page] = {}
        self.files = Files([])
        self.glossary = glossary.Glossary("")
        self.there_before: set[str] = set()  # what MkDocs left when it cleaned the site's folder


def _build(config: MkDocsConfig) -> Build:
    build: Build = config.extra["build"]
    return build


def on_config(config: MkDocsConfig) -> None:
    if config.repo_url and not re.fullmatch(r"https?://[^@\s]+", config.repo_url):
        raise ProjectError("REPO_URL is published: give an http(s) address with no user or token")
    root = Path(config.mdx_configs[EXTENSION]["root"])
    config.extra["build"] = Build(root, config.extra.get("release", False))
    _build(config).measurements.require_sound_records()
    config.nav = course.navigation(_build(config).measurements.project, config.nav or [])


def on_files(files: Files, *, config: MkDocsConfig) -> None:
    project = _build(config).measurements.project
    for path in {*project.snippets, *companions(project)}:
        source = str(project.snippets_folder / path)
        files.append(File.generated(config, f"snippets/{path}", abs_src_path=source))
    for snippet in project.snippets.values():
        if snippet.imports:
            path = f"snippets/{archive_path(snippet)}"
            files.append(File.generated(config, path, content=archive(snippet)))
    for path, record in record_links.published(project).items():
        files.append(File.generated(config, path, abs_src_path=str(record)))
    for path, content in runner_files.files(project).items():
        files.append(File.generated(config, path, content=content))
    _build(config).files = files
    _build(config).there_before = site_folder.files_in(Path(config.site_dir))
    if terms := files.get_file_from_path(glossary.PAGE):
        _build(config).glossary = glossary.Glossary(terms.content_string)


def on_page_markdown(markdown: str, *, page: SitePage, config: MkDocsConfig, **_: Any) -> None:
    build, path = _build(config), page.file.src_uri
    site_root = "../" * page.url.count("/")
    build.pages[path] = Page(build.measurements, f"docs/{path}", site_root, config.repo_url or "")
    config.mdx_configs[EXTENSION]["page"] = build.pages[path]


def on_page_content(html: str, *, page: SitePage, config: MkDocsConfig, files: Files) -> str:
    terms, build = files.get_file_from_path(glossary.PAGE), _build(config)
    if terms is None or terms is page.file or page.is_homepage:
        return html
    with build.pages[page.file.src_uri].blame("front matter"):
        plain_words = lesson.names(page, "plain_words")
        return build.glossary.mark(html, terms.url_relative_to(page.file), plain_words)


def on_env(env: Any, *, config: MkDocsConfig, **_: Any) -> None:
    pages = _build(config).pages.values()
    for doubt in dict.fromkeys(doubt for page in pages for doubt in page.doubts):
        print(f"WARNING -  {doubt}", file=sys.stderr)  # MkDocs's own warnings fail a strict build
    require_no_mistakes(pages)


def on_page_context(
    context: dict[str, Any], *, page: SitePage, config: MkDocsConfig, **_: Any
) -> None:
    build = _build(config)
    if rendered := build.pages.get(page.file.src_uri):
        context["lesson_header"] = str(lesson.header(rendered, page, build.files))


def on_post_build(*, config: MkDocsConfig) -> None:
    folder = Path(config.site_dir)
    site_folder.write_manifest(folder, site_folder.files_in(folder) - _build(config).there_before)


def on_serve(
    server: LiveReloadServer, *, config: MkDocsConfig, builder: Callable[[], None]
) -> None:
    project = _build(config).measurements.project
    for folder in (
        bundle.BROWSER,
        project.snippets_folder,
        project.results_folder,
        own_folder(project),
    ):
        if folder.is_dir():
            server.watch(str(folder))


def on_build_error(*, error: Exception) -> None:
    if isinstance(error, ProjectError):
        raise Abort(str(error)) from error  # a message in place of a traceback
