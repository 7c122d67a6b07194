"""Layers that cuDNN and cuBLASLt compute on `cuda`, beside PyTorch's own code on `cpu`.

PyTorch does not give pooling and soft-max to cuDNN, so on `cuda` those are called directly.
"""

import functools
from ctypes import byref, c_float, c_int, c_void_p

import torch
import torch.nn.functional as F
from _ctypes_calls import check, library, made
from _rows import DEVICE, ON_CUDA, normal, row, serve

torch.backends.cudnn.allow_tf32 = False
IMAGES = 8, 64, 56, 56
LAYOUTS = {"NCHW": torch.contiguous_format, "NHWC": torch.channels_last}
NARROW = {"bf16": torch.bfloat16, "f16": torch.float16}


def tensor(*shape, dtype=torch.float32, layout="NCHW", scale=1.0):
    values = torch.from_numpy(normal(*shape) * scale)
    return values.to(dtype, memory_format=LAYOUTS[layout]).to(DEVICE)


def with_gradients(function, *inputs):
    dy = torch.randn(function(*inputs).shape, generator=torch.Generator().manual_seed(0))
    dy = torch.empty_like(function(*inputs)).copy_(dy).detach()
    return lambda: torch.autograd.grad(function(*inputs), inputs, dy)


def cudnn(name, options, inputs, result):
    api = library("libcudnn.so.9")

    def described(it):
        descriptor, four = made(api.cudnnCreateTensorDescriptor), c_int * 4
        check(api.cudnnSetTensorNdDescriptor(descriptor, 0, 4, four(*it.shape), four(*it.stride())))
        return descriptor, c_void_p(it.data_ptr())

    arguments = [made(api.cudnnCreate), *options, byref(c_float(1))]
    arguments += [part for it in inputs for part in described(it)]
    arguments += [byref(c_float(0)), *described(result)]
    return lambda: (check(getattr(api, name)(*arguments)), inputs, result)[2]


def pooling(is_max, is_gradient, layout, *shape):
    x, window = tensor(*shape, layout=layout).requires_grad_(not ON_CUDA), (3, 2, 1)
    pool = F.max_pool2d if is_max else F.avg_pool2d
    y = pool(x.cpu(), *window).to(DEVICE)
    dy = tensor(*y.shape, layout=layout)
    if not ON_CUDA:
        gradient = functools.partial(torch.autograd.grad, y, x, dy, retain_graph=True)
        return gradient if is_gradient else lambda: pool(x.detach(), *window)
    api = library("libcudnn.so.9")
    descriptor = made(api.cudnnCreatePoolingDescriptor)
    check(api.cudnnSetPooling2dDescriptor(descriptor, 0 if is_max else 1, 1, 3, 3, 1, 1, 2, 2))
    if is_gradient:
        return cudnn("cudnnPoolingBackward", [descriptor], [y, dy, x], torch.empty_like(x))
    return cudnn("cudnnPoolingForward", [descriptor], [x], y)


def softmax(is_gradient, *shape):
    x, dy = tensor(*shape), tensor(*shape)
    y = x.cpu().softmax(1).to(DEVICE)
    if not ON_CUDA:
        # PyTorch is far faster without trailing axes of 1.
        x, dy, y = (it.squeeze() for it in (x, dy, y))
        gradient = functools.partial(torch._softmax_backward_data, dy, y, 1, y.dtype)
        return gradient if is_gradient else lambda: x.softmax(1)
    if is_gradient:
        return cudnn("cudnnSoftmaxBackward", [1, 1], [y, dy], x)
    return cudnn("cudnnSoftmaxForward", [1, 1], [x], y)


def batch_norm(layout, *shape):
    inputs = [tensor(*shape, layout=layout), tensor(shape[1]), tensor(shape[1])]
    inputs = [it.requires_grad_() for it in inputs]
    return with_gradients(lambda x, *it: F.batch_norm(x, None, None, *it, training=True), *inputs)


def convolution(is_depthwise, dtype, layout, *shape):
    channels, options = shape[1], {"dtype": dtype, "layout": layout}
    x = tensor(*shape, **options)
    weights = tensor(channels, 1 if is_depthwise else channels, 3, 3, scale=0.1, **options)
    return lambda: F.conv2d(x, weights, padding=1, groups=channels if is_depthwise else 1)


def linear(dtype, activation, batch, inputs, outputs):
    x, bias = tensor(batch, inputs, dtype=dtype), tensor(outputs, dtype=dtype)
    weights = tensor(outputs, inputs, dtype=dtype, scale=inputs**-0.5)
    if activation is None:
        return lambda: F.linear(x, weights, bias)
    return lambda: torch._addmm_activation(bias, x, weights.t(), use_gelu=activation == "GELU")


def add(what, function, *arguments, sizes=(IMAGES,), tolerance=1e-4):
    row(what, *sizes, tolerance=tolerance)(functools.partial(function, *arguments))


for is_gradient, ending in enumerate(["", "'s gradient"]):
    add(f"soft-max{ending}", softmax, is_gradient, sizes=[(1024, 1000, 1, 1), (8, 21, 64, 64)])
    for layout in LAYOUTS:
        for is_max, name in enumerate(["average", "max"]):
            add(f"{name} pool{ending}, {layout}", pooling, is_max, is_gradient, layout)
for layout in LAYOUTS:
    add(f"batch norm and its gradient, {layout}", batch_norm, layout)
    for name, dtype in NARROW.items():
        sizes = [(4, 128, 28, 28) if name == "bf16" else (1, 64, 14, 14)]
        add(
            f"{name} convolution, {layout}",
            convolution,
            False,
            dtype,
            layout,
            sizes=sizes,
            tolerance=1e-2,
        )
add(
    "depthwise convolution, NHWC",
    convolution,
    True,
    torch.float32,
    "NHWC",
    sizes=[IMAGES, (8, 384, 14, 14)],
)
for name, dtype in {"f32": torch.float32, "bf16": torch.bfloat16}.items():
    for activation in None, "ReLU", "GELU":
        what = f"{name} linear" + (f" and {activation}" if activation else "")
        add(what, linear, dtype, activation, sizes=[(128, 768, 3072)], tolerance=1e-2)


def sampling(is_gradient, *shape):
    x, grid = tensor(*shape), tensor(shape[0], *shape[2:], 2, scale=0.5)
    sample = functools.partial(F.grid_sample, align_corners=True)
    if is_gradient:
        return with_gradients(sample, x.requires_grad_(), grid.requires_grad_())
    return lambda: sample(x, grid)


add("grid sampling", sampling, False, sizes=[(8, 16, 56, 56)])
add("grid sampling and its gradient", sampling, True, sizes=[(8, 16, 56, 56)], tolerance=1e-2)


@row("LSTM", (32, 1, 256), (32, 32, 256), tolerance=1e-4)
def _(steps, batch, width):
    torch.manual_seed(0)
    model, x = torch.nn.LSTM(width, width).to(DEVICE), tensor(steps, batch, width)
    return torch.no_grad()(lambda: model(x)[0])


serve(
    "`cpu`",
    lambda it: it.detach().cpu().float().squeeze().numpy(),
    lambda _: ON_CUDA and torch.cuda.synchronize(),
)
