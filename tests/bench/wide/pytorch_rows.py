"""PyTorch's operators and steps of training, on `cuda` and on `cpu`."""

import torch
import torch.nn.functional as F
from _rows import DEVICE, ON_CUDA, integers, moments, normal, row, serve
from torch import nn

MATRICES = (96, 200), (2000, 1536)
IMAGES = (2, 16, 20, 20), (16, 64, 56, 56)
# The peer does not round its operands either.
torch.backends.cudnn.allow_tf32 = False


def tensor(*shape, dtype=torch.float32):
    return torch.from_numpy(normal(*shape)).to(dtype).to(DEVICE)


def indices(limit, *shape):
    return torch.from_numpy(integers(limit, *shape)).to(DEVICE)


def operator(what, function, sizes=MATRICES, operands=1, dtype=torch.float32, **options):
    @row(what, *sizes, **options)
    def _(*shape):
        tensors = [tensor(*shape, dtype=dtype) for _ in range(operands)]
        return lambda: function(*tensors)


BF16 = {"dtype": torch.bfloat16, "tolerance": 5e-3}

operator("add", torch.add, operands=2)
operator("add a row", lambda x: x + x[0])
operator("transpose", lambda x: x.t().contiguous())
operator("gelu", F.gelu)
operator("silu in bf16", F.silu, **BF16)
operator("sin", torch.sin)
operator("where", lambda x, y: torch.where(x > 0, x, y), operands=2, held_out=True)
operator("cat", lambda x, y: torch.cat([x, y], 1), operands=2)
operator("sum of each row", lambda x: x.sum(1))
operator("sum of each column", lambda x: x.sum(0))
operator("argmax", lambda x: x.argmax(1))
operator("variance", lambda x: x.var(1), held_out=True)
operator("cumsum", lambda x: x.cumsum(1))
operator("softmax", lambda x: x.softmax(1))
operator("layer norm", lambda x: F.layer_norm(x, x.shape[1:], x[0], x[1]))
operator("sort", lambda x: x.sort(1).values, [(96, 200), (500, 1536)])
operator("topk", lambda x: x.topk(8).values, held_out=True)
operator("dropout", lambda x: F.dropout(x, 0.2), tolerance=0.05, summary=moments)
operator("max pool", lambda x: F.max_pool2d(x, 2), IMAGES)
operator("batch norm", lambda x: F.batch_norm(x, None, None, training=True), IMAGES)
operator(
    "upsample",
    lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    [(2, 16, 20, 20), (4, 64, 56, 56)],
    held_out=True,
)
operator("product", lambda x, y: x @ y.t(), [(96, 200), (1000, 768)], 2)
operator("product in bf16", lambda x, y: x @ y.t(), [(96, 200), (1000, 768)], 2, **BF16)
operator("attention", F.scaled_dot_product_attention, [(1, 4, 48, 32), (2, 8, 384, 64)], 3)


@row("embedding", (200, 96), (8000, 384))
def _(count, width):
    table, chosen = tensor(5000, width), indices(5000, count)
    return lambda: F.embedding(chosen, table)


@row("index_add", (200, 96), (8000, 384))
def _(count, width):
    table, chosen, x = tensor(500, width), indices(500, count), tensor(count, width)
    return lambda: table.index_add(0, chosen, x)


@row("convolution", (2, 16, 20, 20), (8, 64, 56, 56))
def _(*shape):
    x, weights = tensor(*shape), tensor(shape[1], shape[1], 3, 3)
    return lambda: F.conv2d(x, weights, padding=1)


def training(model, inputs, classes, optimiser):
    """A step's loss and gradients are compared."""
    parameters = list(model.to(DEVICE).parameters())
    for it in parameters:
        if it.dim() > 1:
            it.data = tensor(*it.shape) / it[0].numel() ** 0.5
        else:
            it.data = 0.5 + tensor(*it.shape) / 8
    optimiser = optimiser(parameters, lr=1e-4)

    def step():
        optimiser.zero_grad()
        loss = F.cross_entropy(model(inputs), classes)
        loss.backward()
        optimiser.step()
        return loss, parameters[0].grad, parameters[-2].grad

    return step


# A rounding that flips a ReLU or a maximum changes some gradients by far more than a rounding.
@row("training an MLP", (32, 128), (256, 1024), tolerance=5e-3)
def _(batch, width):
    layers = [it for _ in range(3) for it in (nn.Linear(width, width), nn.ReLU())]
    model = nn.Sequential(*layers, nn.Linear(width, 10))
    return training(model, tensor(batch, width), indices(10, batch), torch.optim.Adam)


@row("training a CNN", (4, 8, 16), (32, 32, 32), tolerance=5e-3)
def _(batch, width, side):
    layers = []
    for inputs, outputs in [(3, width), (width, 2 * width)]:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(width * side * side // 8, 10))
    return training(model, tensor(batch, 3, side, side), indices(10, batch), torch.optim.SGD)


@row("training a transformer", (2, 32, 64), (4, 128, 256), tolerance=1e-4)
def _(batch, tokens, width):
    layers = [
        nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True)
        for _ in range(2)
    ]
    model = nn.Sequential(
        nn.Embedding(999, width), *layers, nn.Linear(width, 999), nn.Flatten(0, 1)
    )
    text, following = indices(999, batch, tokens), indices(999, batch * tokens)
    return training(model, text, following, torch.optim.AdamW)


def fetch(it):
    it = it.detach().cpu()
    return (it.float() if it.is_floating_point() else it).numpy()


serve("`cpu`", fetch, lambda _: ON_CUDA and torch.cuda.synchronize())
