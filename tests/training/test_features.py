import hashlib
import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import interpolate

from cl_geometry.cli.main import main
from cl_geometry.datasets import load_cifar100
from cl_geometry.training import feature_cache, frozen_features, load_run, train_encoder
from cl_geometry.training.frozen_model import FrozenModel
from cl_geometry.training.vision import train_cifar100
from cl_geometry.training.vision.selection import Selection

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]  # those of transformers
IMAGES = np.random.default_rng(0).integers(256, size=(10, 3, 8, 8), dtype=np.uint8)
MEAN, SPREAD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.25]
SMALL = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2}
TOWER = SMALL | {"intermediate_size": 8, "image_size": 28, "patch_size": 14}
WORDS = SMALL | {"intermediate_size": 8, "vocab_size": 9, "bos_token_id": 0, "eos_token_id": 1}
CONFIGS = {
    "Dinov2": SMALL,
    "ViT": SMALL | {"intermediate_size": 8},
    "ViTMAE": TOWER,
    "Bert": SMALL | {"vocab_size": 9},
    "ResNet": {"embedding_size": 4, "hidden_sizes": [12], "depths": [1]},
    "ConvNext": {"num_stages": 1, "hidden_sizes": [12], "depths": [1]},
    "MobileViT": {"hidden_sizes": [4] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.5},
    "CLIPVision": TOWER,
    "CLIP": {"vision_config": TOWER, "text_config": WORDS, "projection_dim": 5},
    "Siglip": {"vision_config": TOWER, "text_config": WORDS},
}


def saved(folder, kind="Dinov2", seed=0, **processing):
    """Save a small model with random weights, as the hub would hold it."""
    import transformers

    torch.manual_seed(seed)
    config = getattr(transformers, f"{kind}Config")(**CONFIGS[kind])
    model = getattr(transformers, f"{kind}Model")(config)
    model.eval().save_pretrained(folder)
    statistics = {} if kind == "MobileViT" else {"image_mean": MEAN, "image_std": SPREAD}
    (folder / "preprocessor_config.json").write_text(json.dumps(statistics | processing))
    return model


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "user_cache", lambda: tmp_path / "home")
    monkeypatch.setattr(feature_cache, "_PART_IMAGES", 4)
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


@pytest.mark.parametrize(
    ("kind", "processing"),
    [
        ("Dinov2", {"do_normalize": False}),
        ("Dinov2", {"do_rescale": False}),
        ("MobileViT", {}),  # Its processor turns RGB into BGR.
        ("ConvNext", {}),
        ("ViTMAE", {}),
        ("CLIPVision", {"image_processor_type": "CLIPImageProcessor"}),
        ("CLIP", {}),
        ("Siglip", {}),
    ],
)
def test_features_come_through_the_models_own_processor_and_pooling(kind, processing, tmp_path):
    from transformers import AutoImageProcessor

    network = saved(tmp_path / "model", kind, **processing)
    images = np.random.default_rng(0).integers(256, size=(3, 3, 84, 84), dtype=np.uint8)
    processor = AutoImageProcessor.from_pretrained(tmp_path / "model")
    pixels = processor(list(images), do_resize=False, do_center_crop=False, return_tensors="pt")
    network.config.mask_ratio = 0.0
    resizing = {"interpolate_pos_encoding": True} if kind[:3] in {"ViT", "CLI", "Sig"} else {}
    forward = getattr(network, "get_image_features", network)
    output = forward(pixels.pixel_values.float(), **resizing)
    expected = output.last_hidden_state[:, 0] if kind == "ViTMAE" else output.pooler_output
    state = torch.get_rng_state()
    found = frozen_features(images, tmp_path / "model", cache=tmp_path / "cache")
    assert np.linalg.norm(found - expected.detach().numpy()) < 1e-4 * expected.norm()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_model_whose_own_features_cannot_be_had_is_refused_by_name(model, monkeypatch):
    from transformers import Dinov2Model

    weights = load_file(model / "model.safetensors")
    del weights["embeddings.mask_token"]  # Features do not depend on it.
    save_file(weights, model / "model.safetensors")
    assert np.isfinite(frozen_features(IMAGES, model)).all()
    del weights["embeddings.cls_token"]
    save_file(weights, model / "model.safetensors")
    with pytest.raises(ValueError, match=r"lacks weights, such as embeddings\.cls_token"):
        frozen_features(IMAGES, model)
    saved(model, image_processor_type="Siglip2ImageProcessor")
    with pytest.raises(ValueError, match=r"Siglip2ImageProcessor.* does more than resize"):
        frozen_features(IMAGES, model)
    saved(model)
    forward = Dinov2Model.forward

    def noisy(network, pixel_values):
        return forward(network, torch.rand_like(pixel_values))

    monkeypatch.setattr(Dinov2Model, "forward", noisy)
    with pytest.raises(ValueError, match="other features each time"):
        frozen_features(IMAGES, model)


def test_a_hub_model_with_only_bin_weights_is_read_as_it_is_and_runs_no_code(
    model, tmp_path, monkeypatch
):
    expected, asked = frozen_features(IMAGES, model), []
    torch.save(load_file(model / "model.safetensors"), model / "pytorch_model.bin")
    (model / "model.safetensors").unlink()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            path = model / self.path.rpartition("/")[2]
            body = path.read_bytes() if path.is_file() else b""
            if self.path.endswith("/api/models/own/model"):
                body = json.dumps({"id": "own/model", "sha": "0" * 40}).encode()
            self.send_response(200 if body else 404)
            found = "ETag", hashlib.sha256(body).hexdigest()
            self.send_header(*found if body else ("X-Error-Code", "EntryNotFound"))
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    np.save(tmp_path / "images.npy", IMAGES)
    script = (
        "import numpy as np; from cl_geometry.training import frozen_features\n"
        "np.save('found', frozen_features(np.load('images.npy'), 'own/model', cache='kept'))"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        Thread(target=hub.serve_forever, daemon=True).start()
        own = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        others = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=others | own)
        hub.shutdown()
    assert ended.returncode == 0
    assert np.array_equal(np.load(tmp_path / "found.npy"), expected)
    assert not [path for path in asked if "discussions" in path or "commits" in path]

    with monkeypatch.context() as older:
        older.setattr(torch, "__version__", type(torch.__version__)("2.9.1"))
        with pytest.raises(OSError, match=r"\.bin weights need torch 2\.10"):
            frozen_features(IMAGES, model)

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(Payload(), model / "pytorch_model.bin")
    with pytest.raises(OSError, match="cannot load the model"):
        frozen_features(IMAGES, model)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("change", ["statistics", "mean", "activation"])
def test_a_folder_that_changes_gets_a_new_cache(change, model, tmp_path):
    network = saved(model, "ResNet")
    before = frozen_features(IMAGES, model)
    frozen_features(IMAGES, model, cache=tmp_path / "old")
    if change == "mean":
        saved(model, "ResNet", image_mean=[0, 0, 0])
    else:
        network.embedder.embedder.normalization.running_var += change == "statistics"
        network.config.hidden_act = "gelu" if change == "activation" else "relu"
        network.save_pretrained(model)
    after = frozen_features(IMAGES, model)
    assert np.array_equal(after, frozen_features(IMAGES, model, cache=tmp_path / "new"))
    assert not np.allclose(after, before, rtol=0.01)
    with pytest.raises(ValueError, match=r"holds other features \(settings "):
        frozen_features(IMAGES, model, cache=tmp_path / "old")


@pytest.mark.parametrize("is_right", [True, False])
def test_a_cache_at_version_1_is_kept_if_its_features_are_the_models(is_right, model, tmp_path):
    own = frozen_features(IMAGES, model)
    (header,) = (tmp_path / "home").rglob("features.json")
    stored = json.loads(header.read_text()) | {"version": 1}
    del stored["settings"]
    header.write_text(json.dumps(stored))
    scale = np.float32(1.0001 if is_right else 1.1)
    for part in header.parent.glob("*.npy"):
        np.save(part, np.load(part) * scale)
    assert np.array_equal(frozen_features(IMAGES, model), own * scale if is_right else own)
    assert json.loads(header.read_text())["version"] == (2 if is_right else 1)
    if not is_right:
        with pytest.raises(ValueError, match="holds other features"):
            frozen_features(IMAGES, model, cache=header.parent)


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
    header.write_text(header.read_text().replace('"version": 2', '"version": 3'))
    with pytest.raises(ValueError, match="format version 3"):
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
