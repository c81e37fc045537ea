"""Faults on a device that lags behind the host, which is emulated here."""

import types

import pytest
import torch

from cl_geometry.training.losses.report import Monitor
from cl_geometry.training.losses.unlabelled import watch_labels

SOUND, FAULTY = torch.ones(3), torch.full((3,), torch.nan)


def on_device(values, is_cuda=True):
    def copy(*_, **__):
        return values

    return types.SimpleNamespace(
        is_cpu=False, is_cuda=is_cuda, is_meta=False, device=None, to=copy, cpu=copy
    )


@pytest.fixture
def gpu(monkeypatch):
    event = types.SimpleNamespace(query=lambda: False, synchronize=lambda: None)
    stream = types.SimpleNamespace(record_event=lambda: event)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    return event


def step(monitor, summary, row=0, is_cuda=True):
    def check():
        raise ValueError(f"row {row} is bad")

    monitor.watch(on_device(summary, is_cuda), check)
    monitor.checks.run()


@pytest.mark.parametrize("faulty", [0, 1, 150])
def test_no_batch_is_skipped_while_a_gpu_lags(faulty, gpu):
    monitor = Monitor()
    for row in range(200):
        step(monitor, FAULTY if row == faulty else SOUND, row)
    gpu.query = lambda: True
    with pytest.raises(ValueError, match=f"row {faulty} is bad"):
        step(monitor, SOUND)
    step(monitor, SOUND)


def test_reading_the_report_raises_a_fault_that_is_still_on_its_way(gpu):
    watch_labels(on_device(torch.tensor([[0], [-100]])), "labels", True, monitor := Monitor())
    step(monitor, SOUND)
    with pytest.raises(ValueError, match="ignore_label=-100"):
        monitor.report()


def test_a_device_with_no_events_is_read_every_hundred_batches():
    monitor = Monitor()
    for row in range(100):
        step(monitor, SOUND if row else FAULTY, is_cuda=False)
    with pytest.raises(ValueError, match="row 0 is bad"):
        step(monitor, SOUND, is_cuda=False)
