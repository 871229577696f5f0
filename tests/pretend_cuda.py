"""A pretended CUDA device, so that the GPU's code path runs on any machine.

Tensors stay on the CPU, and their storage is tagged with the GPU that they would be on. What CUDA
refuses is refused: mixed devices, `.numpy()` on the device, operators for the CPU alone, and the
backward pass of an LSTM in eval mode. It shows nothing of CUDA's own kernels, speed or rounding.
"""

import socket
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
# Torch groups these operators' tensors by their true device.
INTERNAL = ("_foreach_", "_fused_", "_amp_", "_has_compatible")
INDEXING = ("__getitem__", "__setitem__", "index_put", "index_put_")
ATTENTIONS = ("cudnn", "flash", "mem_efficient")


def place_of(tensor):
    if tensor.is_mkldnn or tensor.is_meta:
        return tensor.device
    return getattr(tensor.untyped_storage(), "pretended", CPU)


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def put(value, device):
    for tensor in tensors_in(value) if device.type == "cuda" else ():
        tensor.untyped_storage().pretended = device
    return value


class PretendCuda(TorchFunctionMode):
    def __init__(self, megabytes, capability):
        super().__init__()
        self.megabytes, self.capability = megabytes, capability
        self.current = 0
        # Each share of a GPU's memory that the process was held to.
        self.shares = [1.0]
        # The GPUs on which any operator fails, and the most values that a layer's result may have.
        self.broken, self.most_values = set(), float("inf")
        # How often each operator ran on a GPU, and which fused attentions a backward pass may use.
        self.calls, self.fused_in_training = Counter(), set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name in ("__get__", "__set__"):
            return self._attribute(function, args)
        if name in ("to", "cuda", "cpu", "type_as"):
            return self._move(name, *args, **kwargs)
        if name == "pin_memory":
            assert place_of(args[0]) == CPU, "only a CPU tensor can be pinned"
            return args[0].clone()
        if name == "copy_" or name == "_parse_to":
            return function(*args, **kwargs)
        device = self._common_device(name, args, kwargs)
        if kwargs.get("device") is not None:
            device = self._resolve(kwargs["device"])
            kwargs["device"] = CPU if device.type == "cuda" else device
            if name in ("as_tensor", "asarray") and device.type == "cuda":
                return put(function(*args, **kwargs).clone(), device)
        if device.type == "cuda":
            self._refuse_as_cuda_would(function, name, args, device)
        result = put(function(*args, **kwargs), device)
        if device.type == "cuda" and name == "linear" and result.numel() > self.most_values:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return result

    def _attribute(self, function, args):
        name, place = getattr(function.__self__, "__name__", ""), place_of(args[0])
        if place.type == "cuda" and name in ("device", "is_cuda", "is_cpu"):
            return {"device": place, "is_cuda": True, "is_cpu": False}[name]
        return put(function(*args), place) if name == "grad" else function(*args)

    def _resolve(self, device):
        device = torch.device(device)
        if device.type != "cuda":
            return device
        index = self.current if device.index is None else device.index
        if index >= len(self.megabytes):
            raise RuntimeError("CUDA error: invalid device ordinal")
        return torch.device("cuda", index)

    def _move(self, name, tensor, *args, copy=False, **kwargs):
        dtype = form = None
        if others := tensors_in(args):
            device, dtype = place_of(others[0]), others[0].dtype
        elif name == "to":
            device, dtype, _, form = torch._C._nn._parse_to(*args, **kwargs)
        else:
            device = torch.device(name, *args)
        device = self._resolve(device or place_of(tensor))
        moved = tensor.to(
            CPU if device.type == "cuda" else device,
            dtype,
            copy=copy or device != place_of(tensor),
            memory_format=form or torch.preserve_format,
        )
        return put(moved, device)

    def _common_device(self, name, args, kwargs):
        tensors = tensors_in((args, kwargs))
        if name in INDEXING and place_of(args[0]) != CPU:  # indices may come from the CPU
            tensors = [args[0], *(tensors_in(args[2:]) if name.startswith("index") else [])]
        # A single number on the CPU goes with any device.
        places = {place_of(t) for t in tensors if t.dim() or place_of(t) != CPU}
        gpus = [place for place in places if place.type == "cuda"]
        if gpus and len(places) > 1 and not name.startswith(INTERNAL):
            raise RuntimeError(f"{name}: expected all tensors on one device, but found {places}")
        return gpus[0] if gpus else CPU

    def _refuse_as_cuda_would(self, function, name, args, device):
        self.calls[name] += 1
        if device.index in self.broken:
            raise RuntimeError("CUDA error: no kernel image is available for execution")
        if name in ("numpy", "__array__"):
            raise TypeError(f"can't convert a {device} tensor to numpy")
        if str(function).startswith(("mkldnn.", "onednn.")):
            raise NotImplementedError(f"could not run {function} with the CUDA backend")
        is_learning = torch.is_grad_enabled() and any(t.requires_grad for t in tensors_in(args))
        if name == "lstm" and is_learning and not args[6]:
            raise RuntimeError("cudnn RNN backward can only be called in training mode")
        if name == "scaled_dot_product_attention" and is_learning:
            self.fused_in_training.update(filter(_is_enabled, ATTENTIONS))


def _is_enabled(attention):
    return getattr(torch.backends.cuda, f"{attention}_sdp_enabled")()


@contextmanager
def pretend_cuda(megabytes=(16_000,), capability=(9, 0)):
    """With a GPU of each size. Any use of the network fails, even if its error is swallowed."""
    mode, contacted = PretendCuda(megabytes, capability), []

    def refuse(*address, **_):
        contacted.append(address)
        raise OSError("the network is closed")

    def index_of(device=None):
        is_number = isinstance(device, int)
        return mode._resolve(f"cuda:{device}" if is_number else device or "cuda").index

    def properties(device=None):
        major, minor = capability
        size = megabytes[index := index_of(device)] * 10**6
        return SimpleNamespace(
            uuid=f"pretended-{index}", total_memory=size, major=major, minor=minor
        )

    start_autocast = torch.autocast.__init__

    def autocast_on_the_cpu(self, device_type, *args, **kwargs):
        start_autocast(self, "cpu", *args, **kwargs)

    stand_ins = {
        "is_available": lambda: True,
        "device_count": lambda: len(megabytes),
        "current_device": lambda: mode.current,
        "set_device": lambda device: setattr(mode, "current", index_of(device)),
        "device": nullcontext,
        "get_device_properties": properties,
        "get_device_name": lambda device=None: "Pretended",
        "get_device_capability": lambda device=None: capability,
        "mem_get_info": lambda device=None: (properties(device).total_memory,) * 2,
        "memory_reserved": lambda device=None: 0,
        "get_per_process_memory_fraction": lambda device=None: mode.shares[-1],
        "set_per_process_memory_fraction": lambda share, device=None: mode.shares.append(share),
        "is_current_stream_capturing": lambda: False,
    }
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **stand_ins))
        stack.enter_context(patch.object(torch.autocast, "__init__", autocast_on_the_cpu))
        stack.enter_context(patch("torch.backends.cudnn.is_acceptable", lambda tensor: False))
        stack.enter_context(patch("torch.accelerator.is_available", lambda: False))
        stack.enter_context(patch.object(socket.socket, "connect", refuse))
        stack.enter_context(patch("socket.getaddrinfo", refuse))
        # The product sets these for the whole process.
        stack.callback(torch.use_deterministic_algorithms, False)
        for attention in ATTENTIONS:
            stack.callback(getattr(torch.backends.cuda, f"enable_{attention}_sdp"), True)
        with mode:
            yield mode
    assert not contacted
