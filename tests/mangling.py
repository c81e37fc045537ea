"""Hypothesis strategies that damage a file."""

import io
import zipfile

from hypothesis import strategies as st

SPLICES = st.binary(max_size=4) | st.sampled_from(
    [b"9", b"99999999999", b"-1", b"\xff\xff\xff\x7f", b"null", b'"', b"\n", b"[", b"1e999", b"O"]
)


@st.composite
def spliced(draw, content):
    at = draw(st.integers(0, len(content)))
    new = draw(SPLICES)
    cut = draw(st.sampled_from([len(new), len(new), 0, 1, 8, len(content)]))
    return content[:at] + new + content[at + cut :]


@st.composite
def mangled(draw, content):
    """An archive may be mangled inside, where no checksum gives the damage away."""
    if not content.startswith(b"PK") or not draw(st.integers(0, 3)):
        return draw(spliced(content))
    source, target = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    victim = draw(st.sampled_from(source.namelist()))
    with zipfile.ZipFile(target, "w") as archive:
        for name in source.namelist():
            member = source.read(name)
            archive.writestr(name, draw(spliced(member)) if name == victim else member)
    return target.getvalue()
