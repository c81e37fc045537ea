"""pandas objects are matched by their index and their columns' names, and never by mere place."""

import numpy as np
import pandas as pd
import pytest
import torch

import cl_geometry as clg
from cl_geometry.training import train_encoder
from tests import oracle

w, RNG = clg.weights, np.random.default_rng(0)
IDS = [f"s{k}" for k in RNG.permutation(24)]
LABELS, AGES = pd.Series(np.arange(24) % 3, IDS, name="kind"), pd.Series(np.arange(24.0), IDS)
Z = pd.DataFrame(np.eye(4)[LABELS] + 0.2 * RNG.normal(size=(24, 4)), IDS, [*"xyzw"])
UNSEEN = (Z + 0.1 * RNG.normal(size=Z.shape)).set_axis([f"t{k}" for k in range(24)])
SAME = np.equal.outer(*[LABELS.to_numpy()] * 2).astype(float)
LOSS = pytest.approx(oracle.loss(Z.to_numpy(), SAME, "cosine", 0.1))
GEOMETRY = clg.realize(w.supcon(LABELS))


@pytest.mark.parametrize(
    "W",
    [
        w.supcon(LABELS),
        w.y_aware(AGES, 3),
        w.xclr(np.eye(3), labels=LABELS),
        w.jaccard(pd.get_dummies(LABELS)),
        w.soften(w.supcon(LABELS)),
        w.supcon(LABELS.sample(frac=1, random_state=0))[::-1],
        w.soft_supcon(LABELS) * w.y_aware(AGES, 3),
    ],
)
def test_a_sorted_dataframe_has_the_loss_of_the_unsorted_one(W):
    expected = oracle.loss(Z.loc[W.source.ids].to_numpy(), np.asarray(W), "cosine", 0.1)
    assert clg.weighted_infonce(Z.sort_index(), W) == pytest.approx(expected)


def test_a_geometry_keeps_the_index_in_its_file(tmp_path):
    GEOMETRY.save(tmp_path / "g.npz")
    expected = clg.compare(Z.to_numpy(), GEOMETRY)
    for geometry in GEOMETRY, clg.load(tmp_path / "g.npz"):
        found = clg.compare(Z.sort_index(), geometry)
        assert (found.loss, geometry.ids) == (LOSS, IDS)
        assert found.worst_samples[0].id == IDS[expected.by_sample.argmax()]


@pytest.mark.parametrize(
    "measure",
    [
        clg.similarity_r2,
        clg.procrustes_r2,
        clg.metrics.kruskal_similarity,
        clg.metrics.unsquared_procrustes_r2,
        clg.metrics.alignment,
        clg.metrics.mcc,
    ],
)
def test_two_dataframes_are_measured_sample_by_sample(measure):
    assert measure(Z.sort_index(), Z) == pytest.approx(measure(Z.to_numpy(), Z.to_numpy()))


def test_factors_and_a_matrix_are_lined_up_too():
    product = w.soft_supcon(LABELS) * w.y_aware(AGES.sort_index(), 3)
    expected = w.soft_supcon(LABELS.to_numpy()) * w.y_aware(AGES.to_numpy(), 3)
    assert np.array_equal(product, expected)
    matrix = pd.DataFrame(SAME, IDS, IDS).sort_index(axis=1)
    assert clg.compare(Z.sort_index(), clg.realize(matrix)).loss == LOSS


def test_other_samples_are_matched_by_index_and_by_column():
    labels = LABELS.set_axis(UNSEEN.index)
    expected = clg.compare(Z, GEOMETRY, held_out=(UNSEEN.to_numpy(), labels.to_numpy())).held_out
    found = clg.compare(Z, GEOMETRY, held_out=(UNSEEN[[*"wzxy"]], labels.sort_index())).held_out
    assert (found.loss, found.accuracy) == pytest.approx((expected.loss, 1))
    assert found.by_sample == pytest.approx(expected.by_sample)


def test_the_columns_of_other_labels_are_matched_by_name():
    y = pd.DataFrame({"age": AGES, "kind": LABELS})
    geometry = clg.realize(w.y_aware(y, [5, 1]), "euclidean")
    assert clg.compare(geometry.embedding, geometry, labels=y[["kind", "age"]]).excess < 1e-9
    with pytest.raises(ValueError, match="give them those columns"):
        clg.compare(Z, geometry, labels=y.rename(columns={"kind": "bmi"}))


def test_two_towers_are_matched_by_index_and_by_column():
    U, V = Z, Z + 0.1
    expected = clg.weighted_infonce((U.to_numpy(), V.to_numpy()), w.clip(24))
    for W in w.clip(24), w.clip(AGES), w.two_tower(pd.DataFrame(np.eye(24), IDS, IDS)):
        found = clg.weighted_infonce((U[::-1], V.sort_index()[[*"wzxy"]]), W)
        assert found == pytest.approx(expected)
    documents = V.set_axis([f"d{k}" for k in range(24)])
    assert clg.weighted_infonce((U, documents), w.clip(AGES)) == pytest.approx(expected)


def test_a_run_and_a_sampler_match_their_samples():
    def train(*splits):
        torch.manual_seed(0)
        return train_encoder(torch.nn.Linear(4, 3), "supcon", *splits, steps=3).metrics

    plain = Z.to_numpy(), LABELS.to_numpy()
    assert train((Z, LABELS.sort_index()), (Z[[*"wzxy"]], LABELS)) == train(plain, plain)
    chances = 1.0 + 9 * (LABELS == 0)
    floors = (
        clg.loss_range(w.supcon(LABELS), 8, sampler=own).floor
        for own in (chances.sort_index(), chances.to_numpy())
    )
    assert len(set(floors)) == 1


def test_row_numbers_that_were_left_by_a_split_meet_no_question():
    leftover = LABELS.set_axis(RNG.permutation(99)[:24])
    for labels in LABELS, leftover, LABELS.reset_index(drop=True):
        for frame in Z.reset_index(drop=True), Z, Z.set_axis(labels.index):
            assert clg.weighted_infonce(frame, w.supcon(labels)) == LOSS


@pytest.mark.parametrize(
    ("labels", "frame", "cause"),
    [
        (LABELS, UNSEEN, "lacks 's"),
        (LABELS.reset_index(drop=True), Z.reset_index(drop=True)[::-1], "Z is shuffled"),
        (LABELS.reset_index(drop=True)[::-1], Z.reset_index(drop=True), "labels is shuffled"),
        (LABELS.set_axis([*"ab"] * 12), Z.set_axis([*"ba"] * 12), "has repeats"),
    ],
)
def test_an_index_that_could_mean_two_things_is_refused(labels, frame, cause):
    with pytest.raises(ValueError, match=f"{cause}.*to_numpy"):
        clg.compare(frame, clg.realize(w.supcon(labels)))


def test_held_out_samples_that_are_the_training_ones_are_refused():
    with pytest.raises(ValueError, match="24 of the 24 held-out vectors"):
        clg.compare(Z, GEOMETRY, held_out=(Z.to_numpy("f4")[::-1], LABELS.to_numpy()[::-1]))
    leaky = pd.concat([UNSEEN, Z[:2].round(4)])
    with pytest.raises(ValueError, match=f"2 of the 26.*same ids.*'{IDS[0]}'"):
        clg.compare(Z, GEOMETRY, held_out=(leaky, np.arange(26) % 3))


def test_shared_ids_a_few_duplicates_or_collapsed_classes_are_no_leak():
    duplicates, perfect = np.r_[UNSEEN[:21], Z[21:]], GEOMETRY.embedding
    for first, second in (Z, UNSEEN.set_axis(IDS)), (Z, duplicates), (perfect, perfect):
        assert clg.compare(first, GEOMETRY, held_out=(second, [*LABELS])).held_out.accuracy == 1


def test_bytes_are_refused_with_calls_that_work():
    bits = RNG.random((24, 256)) < 0.5
    expected = oracle.loss(2.0 * bits - 1, SAME, "cosine", 0.1)
    packed = np.packbits(bits, axis=1)
    for Z in packed, (packed - 128.0).astype(np.int8):
        with pytest.raises(ValueError, match="holds bytes") as refusal:
            clg.compare(Z, GEOMETRY)
        call = str(refusal.value).partition("pass ")[2].partition(" if each")[0]
        assert clg.compare(eval(call), GEOMETRY).loss == pytest.approx(expected)
    for Z in np.eye(3, dtype=np.uint8)[LABELS], RNG.normal(0, 30, (24, 8)).astype(np.int8):
        assert clg.compare(Z, GEOMETRY).loss == pytest.approx(
            oracle.loss(Z * 1.0, SAME, "cosine", 0.1)
        )
