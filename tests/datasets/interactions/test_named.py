import hashlib
import io
import zipfile

import pytest

from cl_geometry.datasets import load_interactions
from cl_geometry.datasets.interactions import named

OFFICIAL_LAYOUTS = {
    "ml-100k": "3\t70\t4\t881000000\n5\t60\t1\t882000000\n",
    "ml-1m": "3::70::4::978000000\n5::60::1::979000000\n",
    "lastfm": "userID\tartistID\tweight\r\n3\t70\t4\r\n5\t60\t1\r\n",
}


def archive(member, text):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        file.writestr(member, text)
    return content.getvalue()


@pytest.mark.parametrize(
    ("name", "file", "sizes"),
    [
        ("ml-100k", "ml-100k.u.data.gz", (943, 1_682, 100_000)),
        ("ml-1m", "ml-1m.tsv.gz", (6_040, 3_706, 1_000_209)),
        ("lastfm", "lastfm-2k.user_artists.dat.gz", (1_892, 17_632, 92_834)),
        ("gowalla", "gowalla.train.txt.gz", (29_858, 40_981, 810_128 + 217_242)),
    ],
)
def test_the_real_data_has_its_published_sizes(name, file, sizes, data_file):
    data = load_interactions(name, data_dir=data_file(f"interactions/{file}").parents[1])
    assert (len(data.user_ids), len(data.item_ids), len(data)) == sizes
    assert data.in_test is None or data.in_test.sum() == 217_242


@pytest.mark.parametrize("name", OFFICIAL_LAYOUTS)
def test_an_official_archive_is_downloaded_once(name, server, tmp_path, monkeypatch):
    known = named.ARCHIVED[name]
    server.files["a.zip"] = archive(known.member, OFFICIAL_LAYOUTS[name])
    checksum = hashlib.sha256(server.files["a.zip"]).hexdigest()
    source = known.archive._replace(urls=(f"{server.url}/good/a.zip",), sha256=checksum)
    monkeypatch.setitem(named.ARCHIVED, name, known._replace(archive=source, rows=2))
    for _ in range(2):
        data = load_interactions(name, data_dir=tmp_path)
        assert (data.item_ids[data.pairs[:, 1]].tolist(), list(data.ratings)) == ([70, 60], [4, 1])
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (archive("ml-100k/u.data", OFFICIAL_LAYOUTS["ml-100k"]), "2 rows, not 100,000"),
        (archive("ml-100k/u.data", OFFICIAL_LAYOUTS["ml-100k"])[:60], "not a zip file"),
        (archive("other", ""), "no zip file with ml-100k/u.data"),
    ],
    ids=["short", "truncated", "wrong"],
)
def test_a_damaged_archive_is_named_with_its_origin(content, cause, tmp_path):
    (tmp_path / "interactions").mkdir()
    (tmp_path / "interactions/ml-100k.zip").write_bytes(content)
    with pytest.raises(ValueError, match=f"ml-100k.zip: .*{cause}.*grouplens"):
        load_interactions("ml-100k", data_dir=tmp_path)


def test_yelp_says_where_to_get_it_and_is_then_read(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"train\.txt is missing.*LightGCN"):
        load_interactions("yelp2018", data_dir=tmp_path)
    (folder := tmp_path / "interactions/yelp2018").mkdir(parents=True)
    (folder / "train.txt").write_text("0 1 2\n1 0 2\n")
    (folder / "test.txt").write_text("0 0\n")
    data = load_interactions("yelp2018", data_dir=tmp_path)
    assert (len(data), data.pairs[data.in_test].tolist()) == (5, [[0, 0]])
