"""For MkDocs: a line ``::: module.*`` becomes the reference of that module's public names.

mkdocstrings renders each name from its docstring. This hook only chooses the names: those in
``__all__``. A class that some function returns or holds is a result, and gets no signature.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig

PACKAGE = "cl_geometry"
EVERY_NAME = re.compile(r"^::: ([\w.]+)\.\*$", re.MULTILINE)

# A member with no leading underscore is shown if it is a field or has a docstring, but for these.
SHOWN_ONLY = {"Weights": {"shape", "classes", "class_sizes", "class_index", "class_count"}}
HIDDEN = {
    "Audit": {"conflict", "groups", "hub_counts", "weights"},
    "Comparison": {"class_means", "negligible", "placed", "sets", "target"},
    "Evaluation": {"details"},
    "Leaderboard": {"evaluations"},
    "Geometry": {
        "assessment",
        "class_means",
        "class_names",
        "collapsed_gap",
        "groups",
        "options",
        "other_widths",
        "pairs",
        "problem",
        "rows",
        "solution",
    },
    "Objective": {"label_kind"},
}
NEVER_SHOWN = {"fingerprints", "for_classes", "scheme_name"}

Item = griffe.Object | griffe.Alias


def on_page_markdown(markdown: str, config: MkDocsConfig, **_: object) -> str:
    return EVERY_NAME.sub(lambda line: reference(line[1], config), markdown)


def reference(path: str, config: MkDocsConfig) -> str:
    """An index of the module's names, followed by an entry for each."""
    handler = config.plugins["mkdocstrings"].get_handler("python")
    package = handler.collect(PACKAGE, handler.get_options({}))
    modules = [package.modules_collection[name] for name in public_modules(config)]
    module = package.modules_collection[path]

    # What two modules export is shown under the later one, which is the more specific.
    homes = {item.canonical_path: item for each in modules for item in exported(each)}
    names = [homes[item.canonical_path] for item in exported(module)]
    own = [item for item in exported(module) if homes[item.canonical_path] is item]
    results = {item.path for item in classes_given_by([*homes.values()], set())}
    entries = [entry(item, constructor=item.canonical_path not in results) for item in own]

    index = [f"| [`{item.name}`][{item.path}] | {summary(item)} |" for item in names]
    return "\n".join(["| name | purpose |", "|---|---|", *index, *entries])


def public_modules(config: MkDocsConfig) -> list[str]:
    pages = Path(config.docs_dir).rglob("*.md")
    return sorted(name for page in pages for name in EVERY_NAME.findall(page.read_text("utf-8")))


def exported(module: griffe.Module) -> list[Item]:
    """The functions of ``__all__`` and then its classes."""
    items = [module[name] for name in module.exports]
    # To griffe, a file hides the function of the same name that its package imports from it.
    items = [item.members.get(item.name, item) if item.is_module else item for item in items]
    return sorted((item for item in items if not item.is_module), key=lambda item: item.is_class)


def members(item: Item) -> list[Item]:
    """The members that the reference shows: a class's attributes, and then its methods."""
    if not item.is_class:
        return []
    shown = [
        member
        for name, member in item.all_members.items()
        if (member.docstring or is_field(member))
        and (name == "__call__" or not name.startswith("_"))
        and name in SHOWN_ONLY.get(item.name, [name])
        and name not in NEVER_SHOWN | HIDDEN.get(item.name, set())
    ]
    return sorted(shown, key=lambda member: member.is_function)


def is_field(member: Item) -> bool:
    """Whether the class declares the attribute without assigning it, as in ``loss: float``."""
    return member.is_attribute and member.annotation is not None and member.value is None


def classes_given_by(items: list[Item], seen: set[str]) -> Iterator[griffe.Class]:
    """The package's classes that these items return or hold, leaving out the paths in ``seen``."""
    for item in items:
        yield from classes_given_by(members(item), seen)
        annotation = None if item.is_class else item.annotation  # a function's is of its result
        for part in annotation.iterate() if isinstance(annotation, griffe.Expr) else []:
            path = getattr(part, "canonical_path", "")
            if path.startswith(f"{PACKAGE}."):
                found = item.modules_collection[path]
                if found.is_class and found.canonical_path not in seen:
                    seen.add(found.canonical_path)
                    yield found
                    yield from classes_given_by([found], seen)


def summary(item: Item) -> str:
    paragraph = item.docstring.value.partition("\n\n")[0] if item.docstring else ""
    return " ".join(paragraph.split()).replace("|", "&#124;")


def entry(item: Item, constructor: bool) -> str:
    """The instruction to mkdocstrings. A result is not built by hand, so it has no signature."""
    names = [member.name for member in members(item)]
    options = {"members": names, "inherited_members": names, "merge_init_into_class": constructor}
    return f"\n::: {item.path}\n    options: {json.dumps(options)}"
