import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

from cl_geometry.cli.main import main
from cl_geometry.datasets import load_cifar100
from cl_geometry.training import features, frozen_features, load_run, train_encoder
from cl_geometry.training.frozen_model import FrozenModel
from cl_geometry.training.vision import train_cifar100
from cl_geometry.training.vision.selection import Selection

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]  # those of transformers
IMAGES = np.random.default_rng(0).integers(256, size=(10, 3, 8, 8), dtype=np.uint8)
MEAN, SPREAD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
SMALL = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}


def saved(folder, kind="Dinov2", seed=0):
    """Save a small model with random weights, as the hub would hold it."""
    import transformers

    options = {
        "Dinov2": SMALL,
        "ViT": SMALL | {"intermediate_size": 8},
        "Bert": SMALL | {"vocab_size": 9},
        "ResNet": {"embedding_size": 4, "hidden_sizes": [12], "depths": [1]},
    }[kind]
    torch.manual_seed(seed)
    model = getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**options))
    model.eval().save_pretrained(folder)
    statistics = {"image_mean": MEAN, "image_std": SPREAD}
    (folder / "preprocessor_config.json").write_text(json.dumps(statistics))
    return model


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(features, "user_cache", lambda: tmp_path / "home")
    monkeypatch.setattr(features, "_PART_IMAGES", 4)
    saved(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("kind", ["Dinov2", "ViT", "ResNet"])
def test_features_are_the_models_own_of_resized_and_normalised_pixels(kind, tmp_path):
    network = saved(tmp_path / "model", kind)
    pixels = interpolate(torch.tensor(IMAGES) / 255, 84, mode="bicubic", antialias=True).clamp(0, 1)
    pixels = (pixels - torch.tensor(MEAN)[:, None, None]) / torch.tensor(SPREAD)[:, None, None]
    output = network(pixels, **{"interpolate_pos_encoding": True} if kind == "ViT" else {})
    expected = output.last_hidden_state[:, 0] if kind == "ViT" else output.pooler_output.flatten(1)
    for name, images in ("bytes", IMAGES), ("floats", IMAGES / 255):
        found = frozen_features(images, tmp_path / "model", cache=tmp_path / name)
        assert found == pytest.approx(expected.detach().numpy(), abs=1e-4)


def test_a_grey_image_is_one_with_three_equal_channels(model):
    grey = IMAGES[:, :1]
    assert frozen_features(grey, model) == pytest.approx(frozen_features(grey.repeat(3, 1), model))


def test_a_stopped_extraction_goes_on_and_a_finished_one_is_only_read(model, tmp_path, monkeypatch):
    whole, extract, calls = frozen_features(IMAGES, model), FrozenModel.features, []

    def stopping_once(frozen, images):
        calls.append(len(images))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return extract(frozen, images)

    monkeypatch.setattr(FrozenModel, "features", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        frozen_features(IMAGES, model, cache=tmp_path / "cache")
    for _ in range(2):
        assert np.array_equal(frozen_features(IMAGES, model, cache=tmp_path / "cache"), whole)
    assert calls == [4, 4, 4, 2]


def test_a_cache_of_anything_else_is_refused_and_kept(model, tmp_path):
    cache = tmp_path / "cache"
    frozen_features(IMAGES, model, cache=cache)
    before = {path: path.read_bytes() for path in cache.iterdir()}
    saved(model, seed=1)
    others = {
        "model": {"model": "another/model"},
        "size": {"size": 28},
        "images": {"images": IMAGES[::-1]},
        "weights": {},
    }
    for cause, change in others.items():
        with pytest.raises(ValueError, match=rf"holds other features \({cause} "):
            frozen_features(**{"images": IMAGES, "model": model} | change, cache=cache)
    assert {path: path.read_bytes() for path in cache.iterdir()} == before


def test_a_damaged_cache_names_its_file_and_the_remedy_works(model, tmp_path):
    def extract():
        return frozen_features(IMAGES, model, cache=tmp_path)

    whole, part, header = extract(), tmp_path / "000000004.npy", tmp_path / "features.json"
    for content in part.read_bytes()[:-9], (tmp_path / "000000008.npy").read_bytes():
        part.write_bytes(content)
        with pytest.raises(ValueError, match=r"000000004\.npy.*delete it"):
            extract()
    part.unlink()
    assert np.array_equal(extract(), whole)
    header.write_text(header.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(ValueError, match="format version 2"):
        extract()
    header.unlink()
    with pytest.raises(ValueError, match=r"has no features\.json"):
        extract()


def test_bad_images_and_models_name_the_cause(model, tmp_path, monkeypatch):
    saved(tmp_path / "text", "Bert")
    (model / "model.safetensors").write_bytes(b"cut")
    for cause, arguments in {
        r"shape \(n, 1 or 3, h, w\)": (IMAGES.transpose(0, 2, 3, 1), model),
        "not yet normalised": (IMAGES / 100 - 1, model),
        "no image model": (IMAGES, tmp_path / "text"),
        "cannot load the model": (IMAGES, model),
    }.items():
        with pytest.raises((ValueError, OSError), match=cause):
            frozen_features(*arguments)
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[features\]"'):
        frozen_features(IMAGES, model)
    assert not (tmp_path / "home").exists()


def test_a_model_that_cannot_be_fetched_ends_the_command_with_its_name(cifar, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    command = "train", "cifar100", "--samples", "9", "--features", "--feature-cache", "kept"
    ended = subprocess.run(
        [sys.executable, "-m", "cl_geometry", *command],
        cwd=tmp_path,
        env=os.environ | offline,
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, "Traceback" in ended.stderr) == (2, False)
    assert "cannot load the model 'facebook/dinov2-small'" in ended.stderr


def test_train_encoder_fits_the_head_that_the_features_themselves_would_give(model):
    def train(inputs, width=12, **options):
        torch.manual_seed(0)
        data, head = (inputs, np.arange(10) % 2), torch.nn.Linear(width, 2)
        return train_encoder(head, "supcon", data, data, steps=3, progress=False, **options)

    run, direct = train(IMAGES, features=model), train(frozen_features(IMAGES, model))
    assert np.array_equal(run.arrays["test_embeddings"], direct.arrays["test_embeddings"])
    assert run.settings == direct.settings | {"features": str(model)}
    with pytest.raises(ValueError, match=r"features, as \(batch, 12\)"):
        train(IMAGES, width=5, features=model)
    with pytest.raises(ValueError, match="no model for features"):
        train(IMAGES, feature_cache="cache")


def test_cifars_long_tails_share_the_cache_of_the_balanced_images(cifar, model, tmp_path):
    options = {"samples": 400, "dim": 12, "steps": 1, "feature_cache": tmp_path / "cache"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert main(["train", "cifar100", *flags, f"--features={model}", f"--out={tmp_path}"]) == 0
    assert load_run(tmp_path).settings["augment"] == "None"
    head = torch.nn.Linear(12, 12)
    tail = train_cifar100("supcon", features=model, encoder=head, imbalance=2, **options)
    data = load_cifar100("train")
    rows = Selection(400, 2, "long-tail", 0).training_rows(data.labels)
    expected = head(torch.from_numpy(frozen_features(data.images[rows], model))).detach().numpy()
    assert tail.arrays["train_embeddings"] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(ValueError, match="unknown encoder of features 'cnn'"):
        train_cifar100(features=model, encoder="cnn")
    with pytest.raises(ValueError, match=r"features, as \(batch, 12\)"):
        train_cifar100("supcon", features=model, encoder=torch.nn.Linear(5, 12), **options)


def test_the_default_model_tells_cifars_classes_apart(cifar, tmp_path):
    data = load_cifar100("test")
    rows = np.flatnonzero(data.labels < 2)
    try:
        found = frozen_features(data.images[rows], cache=tmp_path)
    except OSError as error:
        if os.environ.get("CL_GEOMETRY_REQUIRE_DATA"):
            raise
        pytest.skip(str(error))
    cosines = np.corrcoef(found) - 2 * np.eye(len(rows))
    assert found.shape == (len(rows), 384)
    assert np.mean(data.labels[rows][cosines.argmax(axis=1)] == data.labels[rows]) > 0.9
