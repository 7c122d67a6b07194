"""The device, its memory, streams, graphs, random numbers and mixed precision."""

import torch
import torch.nn.functional as F
from _reference import share_of_tolerance
from _rounding import tolerances
from _training import perceptron

assert torch.cuda.is_available() and torch.cuda.device_count() >= 1
free, total = torch.cuda.mem_get_info()
assert 0 < free <= total

host = torch.arange(5000.0).pin_memory()
side = torch.cuda.Stream()
with torch.cuda.stream(side):
    doubled = host.cuda(non_blocking=True) * 2
torch.cuda.current_stream().wait_event(side.record_event())
assert doubled.cpu().equal(host * 2)

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    doubled *= 2
graph.replay()
graph.replay()
assert doubled.cpu().equal(host * 8)


def draw():
    torch.manual_seed(1)
    ones = torch.ones(40_000, device="cuda")
    return torch.stack(
        [it.cpu() for it in (ones.clone().uniform_(), torch.randn_like(ones), F.dropout(ones))]
    )


# The CPU has another generator. The bounds are five standard errors of a mean.
samples = draw()
assert samples.equal(draw())
torch.testing.assert_close(samples.mean(1), torch.tensor([0.5, 0, 1]), rtol=0, atol=0.025)
torch.testing.assert_close(samples.std(1), torch.tensor([12**-0.5, 1, 1]), rtol=0, atol=0.025)


def gradient(device):
    model, inputs, classes = (it.to(device) for it in perceptron())
    optimiser, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler(device)
    with torch.autocast(device, torch.float16):
        loss = F.cross_entropy(model(inputs), classes)
    scaler.scale(loss).backward()
    scaler.unscale_(optimiser)
    return model[0].weight.grad


def in_f64():
    loss = F.cross_entropy(model(inputs), classes)
    return {"gradient": torch.autograd.grad(loss, model[0].weight)[0]}


model, inputs, classes = perceptron()
model, inputs = model.double(), inputs.double()
allowed = tolerances(in_f64, torch.float16)[1]["gradient"]
found, expected = gradient("cuda"), gradient("cpu")
# Four roundings of f16 lie between the loss and this gradient.
share_of_tolerance("the gradient", found, expected, allowed.clamp(max=4e-3 * expected.abs().max()))
print(f"{torch.cuda.get_device_name()} has capability {torch.cuda.get_device_capability()}")
