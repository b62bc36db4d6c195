"""Choosing the device. The CPU stands in for a card."""

import numpy as np
import pytest
import torch

from ml_backend.models import device as devices
from ml_backend.models.network import Graph, TorchNetwork
from tracks.errors import PacerError

pytestmark = pytest.mark.slow

PICTURES = np.full((1, 4, 4, 3), 255, dtype=np.uint8)


@pytest.fixture
def chosen(monkeypatch):
    convolution = devices._convolution

    def choose(setting, fault):
        def on_card(name, half):
            if name != "cpu" and fault == "old":
                raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nDetails")
            return convolution("cpu", half) * (np.nan if name != "cpu" and fault in ("nan", half and "half") else 1)

        monkeypatch.setenv("PACER_DEVICE", setting)
        monkeypatch.setattr(devices, "_has_driver", lambda: fault != "absent")
        monkeypatch.setattr(devices, "_convolution", on_card)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda name: "Card")
        return str(devices.device.__wrapped__())

    return choose


@pytest.mark.parametrize(
    ("setting", "fault", "said"),
    [
        ("", "absent", "the CPU"),
        ("", "", "cuda (Card) in half precision"),
        ("CUDA:1", "", "cuda:1 (Card) in half precision"),
        ("cpu", "", "the CPU"),
        ("auto", "half", "cuda (Card) in single precision"),
        ("", "nan", "as the GPU fails: it computes wrong results"),
        ("", "old", "CPU, as the GPU fails: CUDA error: no kernel image is available for execution on the device"),
    ],
)
def test_a_card_is_used_as_far_as_it_works(chosen, setting, fault, said):
    assert chosen(setting, fault).endswith(said)


@pytest.mark.parametrize(("setting", "said"), [("cuda", "is cuda, which fails .*no kernel"), ("gpu", "must be auto")])
def test_a_device_that_is_named_must_work(chosen, setting, said):
    with pytest.raises(PacerError, match=f"PACER_DEVICE {said}"):
        chosen(setting, "old")


class Scaling(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.kernel, self.types = torch.full((1, 3, 1, 1), factor), []

    def forward(self, pixels):
        output = torch.nn.functional.conv2d(pixels, self.kernel)
        self.types.append(output.dtype)
        return (output,)


def test_a_network_that_overflows_in_half_precision_goes_on_in_single():
    network = TorchNetwork(Graph(module := Scaling(1e5), (4, 4)), "cpu", half=True)
    assert [network(PICTURES)[0].max() for _ in range(2)] == [3e5, 3e5]
    assert module.types == [torch.float16, torch.float32, torch.float32]


def test_nan_is_never_an_answer():
    with pytest.raises(PacerError, match="gives NaN"):
        TorchNetwork(Graph(Scaling(np.nan), (4, 4)), "cpu", half=True)(PICTURES)
