"""Whole training runs on a CUDA device."""

import pytest
import torch
import torch.distributed as dist

from cl_geometry.training import CLIPLoss, SigLIPLoss, SupConLoss, train_encoder
from cl_geometry.training.identify import train_identify
from cl_geometry.training.vision import train_mnist
from tests.training.test_experiment import SOFT, assert_same, blobs, encoder, train


def stopping_at(last=None, noise=0.01):
    def augment(inputs):
        augment.calls += 1
        if augment.calls == last:
            raise KeyboardInterrupt
        return inputs + noise * torch.randn_like(inputs)

    augment.calls = 0
    return augment


def test_a_gpu_trains_as_the_processor_does():
    run = train(device="auto")
    assert run.encoder.weight.is_cuda
    assert_same(run, train(device="cpu"), tolerance=1e-8)


def test_a_stopped_run_resumes_to_the_same_result(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, augment=stopping_at(43), device="cuda")
    resumed = train(tmp_path, augment=stopping_at(), device="cuda")
    assert_same(resumed, train(augment=stopping_at(), device="cuda"))


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_checkpoint_resumes_on_the_other_kind_of_device(first, second, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, augment=stopping_at(43, noise=0), device=first)
    resumed = train(tmp_path, augment=stopping_at(noise=0), device=second)
    assert_same(resumed, train(augment=stopping_at(noise=0)), tolerance=1e-8)


def test_training_leaves_the_callers_random_state_alone():
    before = torch.cuda.get_rng_state()
    train(augment=stopping_at(), device="cuda", steps=3)
    assert torch.equal(torch.cuda.get_rng_state(), before)


def test_mixed_precision_learns_the_shape():
    options = {"steps": 100, "learning_rate": 0.1, "mixed_precision": True, "device": "cuda"}
    run = train_encoder(encoder().float(), SOFT, blobs([8] * 4), **options)
    assert run.metrics["train"]["procrustes_r2"] > 0.99


@pytest.mark.parametrize("loss", ["nce", "ince", "scl", "nwj"])
def test_each_loss_on_pairs_recovers_the_factors(loss):
    run = train_identify(loss=loss, steps=600, device="cuda", progress=False)
    assert min(run.metrics["test"].values()) > 0.98


def test_the_mnist_encoders_learn(mnist):
    digits = train_mnist("soft-supcon", imbalance=10, samples=1_000, steps=250, device="cuda")
    assert digits.metrics["train"]["class_mean_r2"] > 0.99
    options = {"metric": "euclidean", "samples": 1_000, "steps": 250, "device": "cuda"}
    thickness = train_mnist("y-aware", "thickness", **options)
    assert thickness.metrics["test"]["label_procrustes_r2"] > 0.9


@pytest.mark.parametrize("labels", [list("aabbcc"), torch.tensor([0, 0, 1, 1, 2, 2])])
def test_a_batch_is_gathered_through_nccl(labels, tmp_path, monkeypatch):
    """One GPU holds one rank, which still sends every message of a gather."""
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    monkeypatch.setattr("cl_geometry.training.losses.ranks.is_distributed", lambda: True)
    z = torch.randn(6, 3, device="cuda", requires_grad=True)

    def gradients(**options):
        loss = SupConLoss(**options)(z, labels) + CLIPLoss(**options)(z, z.exp(), labels, -z)
        siglip = SigLIPLoss(learn_temperature=True, **options).cuda()
        return torch.autograd.grad(loss + siglip(z, z.exp()), [z, *siglip.parameters()])

    dist.init_process_group("nccl", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        gathered = gradients(gather_distributed=True)
    finally:
        dist.destroy_process_group()
    torch.testing.assert_close(gathered, gradients())
