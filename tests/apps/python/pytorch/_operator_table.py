"""The operators under test. A function's parameters name its inputs.

Each key is a different operator of PyTorch's. Aliases and views, which launch no kernel, are left
out. A function that returns several tensors tries several of its operator's forms.
"""

from functools import partial

import torch
import torch.nn.functional as F

# More elements than one block of an element-wise kernel takes, and not a multiple of that.
ROWS, COLUMNS = 53, 40


def inputs():
    torch.manual_seed(0)
    shape = (ROWS, COLUMNS)
    return {
        "x": torch.randn(shape),
        "y": torch.randn(shape),
        "z": torch.randn(shape),
        "positive": torch.rand(shape) * 2 + 0.5,
        "unit": torch.rand(shape) * 0.8 + 0.1,
        "near_one": torch.rand(shape) * 0.4 + 0.8,
        "twos": -(2.0 ** (torch.arange(shape[0] * shape[1]).view(shape) % 3 - 1)),
        "above_one": torch.rand(shape) * 2 + 1.5,
        # No ties within a row, even in bf16.
        "distinct": torch.rand(shape).argsort(1) / 8 - 2,
        "row": torch.randn(COLUMNS),
        "bias": torch.randn(COLUMNS),
        "square": torch.randn(COLUMNS, COLUMNS) / 4,
        "batch": torch.randn(3, 16, 16),
        "other_batch": torch.randn(3, 16, 16),
        "image": torch.randn(2, 4, 10, 12),
        "volume": torch.randn(2, 4, 4, 6, 6),
        "channel": torch.randn(4),
        "shift": torch.randn(4),
        "filters": torch.randn(4, 4, 3, 3) / 4,
        "mask": torch.rand(shape) < 0.5,
        "rows": torch.randint(ROWS, (24,)),
        "classes": torch.randint(COLUMNS, (ROWS,)),
        "order": torch.rand(shape).argsort(1),
    }


def each(namespace, names, call):
    return {name: partial(call, getattr(namespace, name)) for name in names.split()}


def of_x(namespace, names):
    return each(namespace, names, lambda f, x: f(x))


def of_two(namespace, names):
    return each(namespace, names, lambda f, x, y: f(x, y))


def of_positive(names):
    return each(torch, names, lambda f, positive: f(positive))


def of_unit(names):
    return each(torch, names, lambda f, unit: f(unit))


def along_rows(names):
    return each(torch, names, lambda f, distinct: f(distinct, 1))


ELEMENT_WISE = {
    **of_x(torch, "abs neg exp exp2 expm1 sin cos sinh cosh tanh atan asinh sigmoid erf erfc"),
    **of_x(torch, "square floor ceil round trunc frac sign deg2rad nan_to_num"),
    **of_positive("log log2 log10 log1p sqrt rsqrt reciprocal lgamma digamma sinc"),
    **of_unit("tan asin acos atanh erfinv logit"),
    **of_two(torch, "sub mul maximum minimum fmax fmin atan2 hypot copysign logaddexp"),
    "acosh": lambda above_one: above_one.acosh(),
    "add": lambda x, y, row: (x.add(y, alpha=2), x + row, x + 3),
    "div": lambda x, positive: (x / positive, x / 3),
    "pow": lambda positive, x: (positive**x, positive**3, positive**1.5),
    "fmod": lambda x, positive: x.fmod(positive),
    "remainder": lambda x, positive: x % positive,
    "xlogy": lambda x, positive: x.xlogy(positive),
    "lerp": lambda x, y, unit: x.lerp(y, unit),
    "addcmul": lambda x, y, z: x.addcmul(y, z, value=0.5),
    "addcdiv": lambda x, y, positive: x.addcdiv(y, positive, value=0.5),
    "clamp": lambda x: x.clamp(-0.5, 0.75),
    "where": lambda mask, x, y: torch.where(mask, x, y),
    "masked_fill": lambda x, mask: x.masked_fill(mask, 2),
}

ACTIVATIONS = {
    **of_x(F, "relu relu6 leaky_relu elu selu celu silu mish softplus softsign logsigmoid glu"),
    **of_x(F, "hardtanh hardsigmoid hardswish hardshrink softshrink tanhshrink"),
    "gelu": lambda x: (F.gelu(x), F.gelu(x, approximate="tanh")),
    "prelu": lambda image, channel: F.prelu(image, channel),
    "threshold": lambda x: F.threshold(x, 0.25, -1),
    "softmax": lambda x: (x.softmax(1), x.softmax(0), x.flatten().softmax(0)),
    "log_softmax": lambda x: x.log_softmax(1),
}

REDUCTIONS = {
    **along_rows("mean nansum amax amin max min median var std logsumexp"),
    **along_rows("cumsum cummax cummin logcumsumexp sort"),
    "sum": lambda x: (x.sum(), x.sum(0), x.sum(1)),
    "prod": lambda near_one: near_one.prod(1),
    # Exact products. Others are the expected failure `cumprod`.
    "cumprod": lambda twos: twos.cumprod(1),
    "vector_norm": lambda x: torch.linalg.vector_norm(x, dim=1),
    "topk": lambda distinct: distinct.topk(5),
    "kthvalue": lambda distinct: distinct.kthvalue(7),
}

MOVES = {
    "cat": lambda x, y: torch.cat([x, y], 1),
    "stack": lambda x, y: torch.stack([x, y]),
    "contiguous": lambda x: x.t().contiguous(),
    "flip": lambda x: x.flip(1),
    "roll": lambda x: x.roll(3, 1),
    "repeat": lambda row: row.repeat(3, 2),
    "repeat_interleave": lambda x: x.repeat_interleave(2, 0),
    **of_x(torch, "tril triu diff"),
    "diag_embed": lambda row: row.diag_embed(),
    "index": lambda x, rows: x[rows],
    "index_put": lambda x, y, rows: x.index_put((rows,), y[: len(rows)], accumulate=True),
    "index_select": lambda x, rows: x.index_select(0, rows),
    "index_add": lambda x, y, rows: x.index_add(0, rows, y[: len(rows)]),
    "index_fill": lambda x, rows: x.index_fill(0, rows, 2),
    "gather": lambda x, order: x.gather(1, order),
    "scatter": lambda x, order, y: x.scatter(1, order, y),
    "scatter_add": lambda x, order, y: x.scatter_add(1, order // 2, y),
    "masked_select": lambda x, mask: x.masked_select(mask),
    "embedding": lambda rows, x: F.embedding(rows, x),
    "pad": lambda image: [F.pad(image, (1, 2, 2, 1), it) for it in ("constant", "reflect")],
    "pixel_shuffle": lambda image: F.pixel_shuffle(image, 2),
    "unfold": lambda image: F.unfold(image, 3),
}

PRODUCTS = {
    "mm": lambda x, square: x @ square,
    "bmm": lambda batch, other_batch: batch @ other_batch,
    "mv": lambda x, row: x @ row,
    "dot": lambda row, bias: row @ bias,
    "outer": lambda row, bias: row.outer(bias),
    "addmm": lambda y, x, square: y.addmm(x, square, beta=0.5, alpha=2),
    "baddbmm": lambda batch, other_batch: batch.baddbmm(batch, other_batch),
    "linear": lambda x, square, bias: F.linear(x, square, bias),
    "einsum": lambda batch, other_batch: torch.einsum("bij,bkj->ik", batch, other_batch),
    "conv1d": lambda image, filters: F.conv1d(image[:, :, 0], filters[:, :, 0]),
    "conv2d": lambda image, filters, shift: (
        F.conv2d(image, filters, shift, stride=2, padding=1),
        F.conv2d(image, filters[:, :1], groups=4),
    ),
    "conv3d": lambda volume, filters: F.conv3d(volume, filters[:, :, None]),
    "conv_transpose2d": lambda image, filters: F.conv_transpose2d(image, filters, stride=2),
}

LAYERS = {
    "layer_norm": lambda x, row, bias: F.layer_norm(x, [COLUMNS], row, bias),
    "rms_norm": lambda x, row: F.rms_norm(x, [COLUMNS], row, eps=1e-5),
    "group_norm": lambda image, channel, shift: F.group_norm(image, 2, channel, shift),
    "batch_norm": lambda image, channel, shift: F.batch_norm(
        image, None, None, channel, shift, training=True
    ),
    "instance_norm": lambda image: F.instance_norm(image),
    "normalize": lambda x: F.normalize(x),
    "max_pool2d": lambda image: F.max_pool2d(image, 3, 2, 1),
    "avg_pool2d": lambda image: F.avg_pool2d(image, 2),
    "adaptive_avg_pool2d": lambda image: F.adaptive_avg_pool2d(image, (3, 5)),
    "adaptive_max_pool2d": lambda image: F.adaptive_max_pool2d(image, (5, 4)),
    "interpolate": lambda image: [
        F.interpolate(image, scale_factor=2, mode=it) for it in ("nearest", "bilinear")
    ],
}

LOSSES = {
    **of_two(F, "mse_loss l1_loss smooth_l1_loss huber_loss cosine_similarity"),
    "cross_entropy": lambda x, classes: F.cross_entropy(x, classes),
    "nll_loss": lambda x, classes: F.nll_loss(x, classes, reduction="none"),
    "binary_cross_entropy": lambda unit, mask: F.binary_cross_entropy(unit, mask.to(unit)),
    "binary_cross_entropy_with_logits": lambda x, unit: F.binary_cross_entropy_with_logits(x, unit),
    "kl_div": lambda x, unit: F.kl_div(x, unit, reduction="batchmean"),
}

DIFFERENTIABLE = ELEMENT_WISE | ACTIVATIONS | REDUCTIONS | MOVES | PRODUCTS | LAYERS | LOSSES

# PyTorch's CUDA code for these keeps intermediate values in the tensors' own type, and not in f32.
NARROW = {
    # Atomic additions round each partial sum.
    *"cummax cummin index index_put index_select index_add scatter_add".split(),
    *"adaptive_avg_pool2d interpolate".split(),
    # The terms lie in a matrix of columns before they are added.
    *"conv1d conv2d conv3d conv_transpose2d".split(),
    # The mean and the deviation are stored, or the gradient's partial sums are shuffled, in it.
    *"group_norm batch_norm instance_norm".split(),
}

# How many terms those atomic additions put into one element of a gradient, where that is many.
TERMS = {"cummax": COLUMNS, "cummin": COLUMNS, "interpolate": 16}

FORWARD_ONLY = {
    **of_two(torch, "eq ne lt le gt ge logical_and"),
    **of_x(torch, "signbit count_nonzero"),
    **along_rows("argmax argmin"),
    "isnan": lambda x: x.log().isnan(),
    "any": lambda x: (x > 2).any(1),
    "all": lambda x: (x > -2).all(1),
    "nonzero": lambda x: x.relu().nonzero(),
    "unique": lambda distinct: distinct.unique(),
    "searchsorted": lambda row, x: torch.searchsorted(row.sort().values, x),
    "arange": lambda x: torch.arange(200, dtype=x.dtype, device=x.device),
    "to": lambda x: (x.long(), x.double()),
}
