"""What PyTorch asks of NVIDIA's other libraries gives the CPU's result, or an error with a name."""

import copy
import os
import sys
import tempfile

import torch
import torch.distributed
import torch.nn.functional as F

torch.backends.cudnn.enabled = True
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.deterministic = True
torch.manual_seed(0)

IMAGES = torch.randn(2, 4, 8, 8)
GRID = torch.rand(2, 3, 3, 2) * 2 - 1
LABELS = torch.tensor([1, 2, 3, 1], dtype=torch.int32)
SQUARE = torch.randn(40, 40, dtype=torch.float64)
POSITIVE = SQUARE @ SQUARE.T + torch.eye(40)


def layer(module, pick=lambda output: output):
    return lambda x: pick(copy.deepcopy(module).to(x.device)(x))


def ctc(x):
    lengths = torch.tensor([[8, 8], [2, 2]], dtype=torch.int32)
    return F.ctc_loss(x.permute(1, 0, 2).log_softmax(2), LABELS, *lengths)


CASES = {
    # cuDNN's on an NVIDIA GPU.
    "conv2d": (layer(torch.nn.Conv2d(4, 6, 3)), IMAGES),
    "conv_transpose2d": (layer(torch.nn.ConvTranspose2d(4, 2, 3, stride=2)), IMAGES),
    "batch_norm": (layer(torch.nn.BatchNorm2d(4)), IMAGES),
    "lstm": (layer(torch.nn.LSTM(8, 4), lambda output: output[0]), IMAGES[0]),
    "gru": (layer(torch.nn.GRU(8, 4), lambda output: output[0]), IMAGES[0]),
    "grid_sample": (lambda x: F.grid_sample(x, GRID.to(x.device), align_corners=True), IMAGES),
    "ctc_loss": (ctc, IMAGES[:, 0]),
    "attention": (lambda x: F.scaled_dot_product_attention(x, x, x), IMAGES),
    # NVRTC.
    "i0": (torch.special.i0, IMAGES),
    # cuSPARSE.
    "sparse": (lambda x: SQUARE.relu().to_sparse_csr().to(x.device) @ x, SQUARE),
    # cuSOLVER.
    "inv": (torch.linalg.inv, POSITIVE),
    "cholesky": (torch.linalg.cholesky, POSITIVE),
    "qr": (lambda x: torch.linalg.qr(x).R.abs(), SQUARE),
    "svdvals": (torch.linalg.svdvals, SQUARE),
    "eigvalsh": (torch.linalg.eigvalsh, POSITIVE),
}


def output_and_gradient(function, x, device):
    x = x.detach().to(device).requires_grad_()
    y = function(x)
    weights = torch.linspace(1, 2, y.numel(), dtype=y.dtype).reshape(y.shape)
    return y.detach().cpu(), torch.autograd.grad(y, x, weights.to(device))[0].cpu()


def refused(name, action):
    with tempfile.TemporaryFile("w+") as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            action()
            error = "no error"
        except RuntimeError as raised:
            error = str(raised)
        finally:
            os.dup2(saved, 2)
        log.seek(0)
        said = log.read()
    sys.stderr.write(said)
    assert name in error, error
    assert said.count(f"anywarp does not provide {name}") == 1, said


def all_reduce(x):
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("nccl", store=store, rank=0, world_size=1)
    try:
        torch.distributed.all_reduce(x)
    finally:
        torch.distributed.destroy_process_group()


for name, (function, x) in CASES.items():
    got, expected = (output_and_gradient(function, x, device) for device in ["cuda", "cpu"])
    torch.testing.assert_close(got, expected, msg=lambda text, name=name: f"{name}: {text}")

x = IMAGES.cuda()
refused("cuDNN", lambda: torch.cudnn_convolution(x, x, [0, 0], [1, 1], [1, 1], 1, *[False] * 3))
refused("NCCL", lambda: all_reduce(x))
print(f"{len(CASES)} operators match the CPU, forward and backward; 2 libraries are refused")
