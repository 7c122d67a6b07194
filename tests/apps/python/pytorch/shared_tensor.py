"""A child process changes its parent's tensors in place, in the order that two events give."""

import ctypes
import os
import sys

import torch
import torch.multiprocessing as mp

IPC_EVENT_SUPPORTED = 125
VALUES = torch.arange(3000.0)


def child(inbox, outbox):
    tensor, view, written = inbox.get()
    stream = torch.cuda.Stream()
    doubled = torch.cuda.Event(interprocess=True)
    with torch.cuda.stream(stream):
        written.wait()
        assert tensor.cpu().equal(VALUES + 1)
        tensor.mul_(2)
        view.fill_(-1)
        doubled.record()
    own = torch.full((5,), 7.0, device="cuda")
    outbox.put((doubled, own))
    # What a process has sent must outlive its use.
    inbox.get()


def main():
    torch.cuda.init()
    has_it, ask = ctypes.c_int(), ctypes.CDLL("libcuda.so.1").cuDeviceGetAttribute
    assert ask(ctypes.byref(has_it), IPC_EVENT_SUPPORTED, 0) == 0
    if not has_it:
        assert os.environ["APPS_DEVICE"] in ("intel", "intel-cpu")
        print("expected failure: OpenCL cannot share Intel's device memory between processes")
        sys.exit()

    spawn = mp.get_context("spawn")
    inbox, outbox = spawn.Queue(), spawn.Queue()
    process = spawn.Process(target=child, args=(inbox, outbox), daemon=True)
    process.start()
    # The second is a view, far into a segment of its own.
    tensor, large = VALUES.cuda(), torch.zeros(1 << 19).cuda()
    written = torch.cuda.Event(interprocess=True)
    tensor.add_(1)
    written.record()
    inbox.put((tensor, large[-100:], written))

    doubled, theirs = outbox.get(timeout=600)
    doubled.wait()
    assert tensor.cpu().equal(2 * (VALUES + 1))
    assert large[-101:].cpu().tolist() == [0] + [-1] * 100
    assert theirs.cpu().tolist() == [7] * 5
    del doubled, theirs
    inbox.put(None)
    process.join()
    assert process.exitcode == 0
    print("three tensors and two events went between a parent and its child")


if __name__ == "__main__":
    main()
