import numpy as np
import pytest

from cl_geometry.datasets import load_morphometrics, measure_strokes

TABLE = "morpho-mnist/t10k-morpho.csv"


def test_without_a_table_the_measures_match_the_published_ones(mnist, data_file, tmp_path):
    published = np.genfromtxt(data_file(TABLE), delimiter=",", names=True)
    (tmp_path / "mnist").symlink_to(mnist.resolve() / "mnist")
    read, measured = load_morphometrics("test"), load_morphometrics("test", tmp_path)
    assert (read.source, measured.source) == ("t10k-morpho.csv", "measured from the images")
    for name in "thickness", "slant":
        assert np.array_equal(getattr(read, name), published[name])
        assert np.corrcoef(getattr(measured, name), published[name])[0, 1] >= 0.97
        assert getattr(measured, name).mean() == pytest.approx(published[name].mean(), abs=0.05)


@pytest.mark.parametrize(("thickness", "slant"), [(3, 0), (5, 0.4), (4, -0.3)])
def test_a_drawn_stroke_has_its_thickness_and_slant(thickness, slant):
    down, across = np.mgrid[-40:40, -40:40]
    direction = np.array([-np.cos(slant), np.sin(slant)])
    along = np.clip(down * direction[0] + across * direction[1], -30, 30)
    distance = np.hypot(down - along * direction[0], across - along * direction[1])
    measured = measure_strokes([np.clip(thickness / 2 + 0.5 - distance, 0, 1)])
    assert measured.thickness[0] == pytest.approx(thickness, rel=0.1)
    assert measured.slant[0] == pytest.approx(slant, abs=0.01)


def test_a_blank_image_is_named():
    with pytest.raises(ValueError, match=r"blank.*row 1"):
        measure_strokes([np.eye(5), np.zeros((5, 5))])


def rewritten(data_file, folder, change):
    (folder / TABLE).parent.mkdir()
    (folder / TABLE).write_text(change(data_file(TABLE).read_text().splitlines()), "utf-8")
    return load_morphometrics("test", folder)


def test_a_sorted_and_resaved_table_reads_the_same(data_file, tmp_path):
    def resave(lines):
        return "\ufeff" + "\r\n".join([lines[0].title(), *lines[:0:-1], ""])

    assert np.array_equal(
        rewritten(data_file, tmp_path, resave).slant, load_morphometrics("test").slant
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: "\n".join(lines[:500]), "499 rows"),
        (lambda lines: "\n".join(lines)[:-40], "line 10001 has . fields, not 7"),
        (lambda lines: "", "it is empty"),
        (lambda lines: "\n".join([*lines[:-1], lines[1]]), "index does not run"),
        (
            lambda lines: "\n".join([*lines[:-1], "9999,1,1,nan,1,1,1"]),
            "line 10001 has no thickness",
        ),
    ],
)
def test_a_bad_table_is_named_with_its_cause_and_source(change, cause, data_file, tmp_path):
    with pytest.raises(ValueError, match=f"t10k-morpho.csv.*{cause}.*Morpho-MNIST"):
        rewritten(data_file, tmp_path, change)
