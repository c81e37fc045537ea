"""For MkDocs: the README is the home page, linked files come along, and formulas are typeset."""

import html
import re
from pathlib import Path

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parent.parent
FORMULA = re.compile(r'(?s)(?<=class="arithmatex">)\\([(\[])(.*?)\\[)\]](?=</)')
FUNCTION = re.compile("<mi>(log|exp|cos|sin)</mi>")  # The converter leaves no space around these.


def on_files(files: Files, config: MkDocsConfig) -> Files:
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    beside = (ROOT / name for name in ("CHANGELOG.md", "CITATION.cff", "LICENSE"))
    for path in *beside, *ROOT.glob("notebooks/[!.]*.*"):
        place = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, place, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if "/" in page.file.src_uri:  # from a subfolder, ../ stays within the manual
        return markdown
    return markdown.replace("](docs/", "](").replace("](../", "](")


def on_page_content(content: str, **_: object) -> str:
    """Browsers draw MathML themselves, so the formulas need no script from the network."""

    def typeset(found: re.Match[str]) -> str:
        mathml = convert(html.unescape(found[2]), display="block" if found[1] == "[" else "inline")
        return FUNCTION.sub(r'<mo lspace="0.17em" rspace="0.17em">\1</mo>', mathml)

    return FORMULA.sub(typeset, content)
