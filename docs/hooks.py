"""Hooks for MkDocs, and for Griffe, which reads the docstrings."""

import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    """Add the pages that stand outside docs."""
    for source, page in {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}.items():
        text = (ROOT / source).read_text("utf-8")
        text = text.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")
        files.append(File.generated(config, page, content=text))


def on_page_content(html, page, **_):
    """Point a notebook's links at the built pages."""
    if page.file.src_uri.endswith(".ipynb"):
        return re.sub(r'(href="\.\./[\w-]+)\.md', r"\1.html", html)


class FenceExamples(griffe.Extension):
    """Marks `>>>` examples as code, which Markdown would take for quotations."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            example = r"(?m)^>>> .*(\n.+)*"
            obj.docstring.value = re.sub(example, r"```pycon\n\g<0>\n```", obj.docstring.value)
