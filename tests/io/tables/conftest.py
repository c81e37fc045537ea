import pytest


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """Writes text or bytes to a file whose name says nothing of its format."""
    path = tmp_path_factory.mktemp("tables") / "file"

    def save(content):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
