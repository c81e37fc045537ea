"""For MkDocs: the README is the home page, and the files that pages link to come along."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page
from pygments.formatters import HtmlFormatter

ROOT = Path(__file__).parent.parent


def on_files(files: Files, config: MkDocsConfig) -> Files:
    files.append(File.generated(config, "index.md", abs_src_path=str(ROOT / "README.md")))
    beside = (ROOT / name for name in ("CHANGELOG.md", "CITATION.cff", "LICENSE"))
    for path in *beside, *ROOT.glob("notebooks/[!.]*.*"):
        place = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, place, abs_src_path=str(path)))
    colours = HtmlFormatter(style="xcode").get_token_style_defs(".highlight")
    files.append(File.generated(config, "highlight.css", content="\n".join(colours)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    if "/" in page.file.src_uri:  # from a subfolder, ../ stays within the manual
        return markdown
    return markdown.replace("](docs/", "](").replace("](../", "](")
