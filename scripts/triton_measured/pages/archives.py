"""One download for a snippet that needs other snippets in its folder."""

import io
import zipfile

from triton_measured.records.project import SnippetFile


def archive_path(snippet: SnippetFile) -> str:
    """Under snippets/ on the built site."""
    return f"{snippet.path.removesuffix('.py')}.zip"


def archive(snippet: SnippetFile) -> bytes:
    """The file and all that it imports, side by side. The same files give the same bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as zipped:
        for file in (snippet.file, *snippet.imports):
            member = zipfile.ZipInfo(file.name)  # dated 1980, and not today
            member.external_attr = 0o644 << 16
            zipped.writestr(member, file.read_bytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()
