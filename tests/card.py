"""A simulated accelerator. Its tensors lie in host memory, claim to be on the card, and fail as those do."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
MAY_MIX = {"copy_", "new_tensor", "is_same_size", "expand_as", "view_as", "__set__", "backward"}
MAY_MIX |= {"_has_compatible_shallow_copy_type"}
MAY_INDEX_FROM_HOST = {"__getitem__", "__setitem__", "index_put_"}
_Generator, _int_mm = torch.Generator, torch._int_mm


def on_card(value):
    """Views share a storage, and so its mark."""
    with torch._C.DisableTorchFunction():
        is_dense = isinstance(value, Tensor) and value.layout == torch.strided
        return is_dense and hasattr(value.untyped_storage(), "on_card")


def int_mm(left, right):
    """`torch._int_mm`, held to what CUDA accepts."""
    (height, depth), width = left.shape, right.shape[1]
    assert left.dtype == right.dtype == torch.int8
    assert height > 16 and depth > 0 and width > 0 and depth % 16 == width % 8 == 0
    assert left.is_contiguous() and right.T.is_contiguous()
    assert left.data_ptr() % 16 == right.data_ptr() % 16 == 0
    if not left.is_cpu:
        return _int_mm(left, right)
    # Without AVX-512 the CPU's int8 product takes minutes. These parts are too short to round.
    parts = zip(left.split(1024, 1), right.split(1024), strict=True)
    with torch.autocast("cpu", enabled=False):
        return sum((a.float() @ b.float()).int() for a, b in parts)


class CardGenerator(_Generator):
    device = torch.device("cuda:0")


class Card(TorchFunctionMode):
    """`free` is the size of the largest tensor that fits. `threads` are those that have used the card."""

    def __init__(self, name="cuda:0", capability=(9, 0), free=1 << 30):
        super().__init__()
        self.device, self.capability, self.free, self.threads = torch.device(name), capability, free, set()

    def install(self, monkeypatch):
        properties = SimpleNamespace(multi_processor_count=132)
        answers = {
            "is_available": lambda: self.device.type == "cuda",
            "device_count": lambda: 1,
            "current_device": lambda: 0,
            "get_device_capability": lambda *_: self.capability,
            "get_device_properties": lambda _: properties,
            "mem_get_info": lambda _: (self.free, 1 << 30),
            "is_bf16_supported": lambda *_, **__: True,
            **dict.fromkeys(["memory_reserved", "memory_allocated", "synchronize"], lambda *_: 0),
        }
        for name, answer in answers.items():
            monkeypatch.setattr(torch.cuda, name, answer)
        monkeypatch.setattr(torch, "Generator", _AnyGenerator)
        submit = ThreadPoolExecutor.submit  # a mode holds in one thread only
        monkeypatch.setattr(ThreadPoolExecutor, "submit", lambda pool, *job: submit(pool, self._run, *job))
        return self

    def _run(self, function, *arguments):
        with self:
            return function(*arguments)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        is_there = any(map(on_card, tensors))
        if name == "__get__" and is_there:
            claims = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
            if function.__self__.__name__ in claims:
                return claims[function.__self__.__name__]
        if name in ("numpy", "__array__") and is_there:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        if name in ("to", "cuda", "cpu"):
            return self._move(name, *args, **kwargs)
        if kwargs.get("device") is not None and name != "_parse_to":
            is_there = torch.device(kwargs["device"]).type == self.device.type
            kwargs["device"] = CPU if is_there else kwargs["device"]
        elif is_there and name not in MAY_MIX and not (name == "__setitem__" and _is_a_view(args[1])):
            placed = args[::2] if name in MAY_INDEX_FROM_HOST and on_card(args[0]) else tensors
            if any(isinstance(one, Tensor) and one.ndim and not on_card(one) for one in placed):
                raise RuntimeError(f"{name}: expected all tensors to be on the same device")
        if name in ("copy_", "__setitem__", "new_tensor") or (name.endswith("_") and name[0] != "_"):
            is_there = on_card(args[0]) if kwargs.get("device") is None else is_there
        if kwargs.get("generator") is not None and isinstance(kwargs["generator"], CardGenerator) != is_there:
            raise RuntimeError(f"{name}: the generator is on another device")
        if name == "_int_mm" and self.capability < (8, 0):
            raise RuntimeError("CUBLAS_STATUS_NOT_SUPPORTED")
        result = (int_mm if name == "_int_mm" else function)(*args, **kwargs)
        if name in ("as_tensor", "asarray") and on_card(result) != is_there:
            result = result.clone()
        return self._mark(result) if is_there else result

    def _move(self, name, tensor, *args, **kwargs):
        if name == "to" and args and isinstance(args[0], Tensor):
            args = self.device if on_card(args[0]) else CPU, args[0].dtype
        copy = kwargs.pop("copy", False)
        device, dtype, *_ = (
            torch._C._nn._parse_to(*args, **kwargs) if name == "to" else (torch.device(name), None)
        )
        is_there = on_card(tensor) if device is None else device.type == self.device.type
        result = tensor.to(dtype or tensor.dtype, copy=copy or is_there != on_card(tensor))
        return self._mark(result) if is_there else result

    def _mark(self, result):
        for tensor in tree_leaves(result):
            if isinstance(tensor, Tensor) and not on_card(tensor):
                self.threads.add(threading.get_ident())
                if tensor.dtype == torch.float64 and self.device.type == "mps":
                    raise TypeError("the MPS framework doesn't support float64")
                if tensor.nbytes > self.free:
                    raise torch.OutOfMemoryError("CUDA out of memory")
                tensor.untyped_storage().on_card = True
        return result


class _AnyInstance(type):
    def __instancecheck__(cls, instance):
        return isinstance(instance, _Generator)


class _AnyGenerator(metaclass=_AnyInstance):
    def __new__(cls, device="cpu"):
        return _Generator() if torch.device(device) == CPU else CardGenerator()


def _is_a_view(index):
    return not any(
        isinstance(part, Tensor | list) for part in (index if isinstance(index, tuple) else [index])
    )
