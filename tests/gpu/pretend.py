"""A pretend GPU for machines that have none: real values on the CPU, under CUDA's rules on which tensors may meet.

Its name is `cpu:1`. Inside `with PretendGPU():`, a tensor that is made there or moved there reports that device, and so
does whatever is computed from it. Backward passes run unchecked, and so does code in other threads.
"""

from collections import Counter
from contextlib import ExitStack, suppress
from unittest.mock import patch

import torch
from torch import Tensor
from torch._C._functorch import get_unwrapped, is_functorch_wrapped_tensor
from torch.overrides import TorchFunctionMode

DEVICE = torch.device("cpu", 1)

_LAYERS = {"linear", "conv2d"}
# These read only the shape of their other tensors, or copy from them, so those may be anywhere.
_FOLLOW_THE_FIRST = {"copy_", "expand_as", "view_as", "reshape_as", "tensor_split", "new_tensor"}
_UNCHECKED = {"backward", "_parse_to", "_has_compatible_shallow_copy_type", "is_same_size", "__set__"}
# Most operators take a host tensor with no dimension as a number. These do not.
_REFUSE_HOST_SCALARS = {"cat", "stack"}
_IN_PLACE_OPERATORS = {f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "and", "or")}


class DeviceError(RuntimeError):
    """CUDA would refuse this call."""


class PretendGPU(TorchFunctionMode):
    """Enforces the rules, and counts in `layers` the linear and convolutional layers that ran on `device` or `host`."""

    def __init__(self):
        super().__init__()
        self.layers = Counter()
        self._patches = ExitStack()

    def __enter__(self):
        self._patches.enter_context(patch("torch.Generator", _Generator))
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        return super().__exit__(*error)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        if name == "__get__":
            return _attribute(function, args[0])
        if name in _UNCHECKED:
            return function(*args, **kwargs)
        if name in ("to", "cpu", "type_as"):
            return _move(name, *args, **kwargs)
        if function is torch.autograd.grad:
            gradients = function(*args, **kwargs)
            _mark([gradient for gradient, leaf in zip(gradients, args[1], strict=True) if _is_on_device(leaf)])
            return gradients

        tensors = _tensors_in(args[:1] if name in _FOLLOW_THE_FIRST else (*args, *kwargs.values()))
        on_host = [tensor for tensor in tensors if not _is_on_device(tensor)]
        is_on_device = len(on_host) < len(tensors)
        if kwargs.get("device") is not None:
            is_on_device = torch.device(kwargs["device"]) == DEVICE
            kwargs = kwargs | {"device": "cpu"} if is_on_device else kwargs
        elif name in ("__getitem__", "__setitem__"):
            is_on_device = _check_indexing(*args)
        elif name == "tensor" and not isinstance(args[0], Tensor):
            is_on_device = False
        elif is_on_device:
            _check_operands(name, args, on_host)
        if kwargs.get("generator") is not None and (kwargs["generator"].device == DEVICE) != is_on_device:
            raise DeviceError(f"{name}: the generator and the tensor are on different devices")
        if name in _LAYERS:
            self.layers["device" if is_on_device else "host"] += 1

        result = function(*args, **kwargs)
        # These share memory with their argument where they can, which a change of device rules out.
        if name in ("as_tensor", "asarray") and is_on_device != _is_on_device(result):
            result = result.clone()
        if is_on_device:
            _mark(result)
        return result


class _Generator(torch.Generator):
    """Remembers the device that it was made for, which a generator on the CPU would forget."""

    def __init__(self, device="cpu"):
        self._device = torch.device(device)

    @property
    def device(self):
        return self._device


def _storage(tensor):
    """Return the memory that bears the mark, so that views, `.data` and parameters are where their source is."""
    while is_functorch_wrapped_tensor(tensor):
        tensor = get_unwrapped(tensor)
    with suppress(NotImplementedError):
        return tensor.untyped_storage()
    # A sparse or oneDNN tensor has no storage.
    return tensor


def _is_on_device(tensor):
    return getattr(_storage(tensor), "is_on_pretend_gpu", False)


def _mark(value):
    for tensor in _tensors_in((value,)):
        _storage(tensor).is_on_pretend_gpu = True


def _tensors_in(values):
    tensors = []
    for value in values:
        if isinstance(value, Tensor):
            tensors.append(value)
        elif isinstance(value, list | tuple):
            tensors += _tensors_in(value)
    return tensors


def _attribute(getter, tensor):
    name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
    if (name in ("device", "is_cpu") or isinstance(value, Tensor)) and _is_on_device(tensor):
        _mark(value)
        return {"device": DEVICE, "is_cpu": False}.get(name, value)
    return value


def _move(name, tensor, *args, copy=False, **kwargs):
    """Carry out `to`, `cpu` or `type_as`. A change of device always copies."""
    args = ("cpu",) if name == "cpu" else args
    device, dtype, _, memory_format = torch._C._nn._parse_to(*args, **kwargs)
    if args and isinstance(args[0], Tensor) and _is_on_device(args[0]):
        device = DEVICE
    if device is not None and device.type != "cpu":
        return tensor.to(device, dtype)
    was_on_device = _is_on_device(tensor)
    is_on_device = was_on_device if device is None else device == DEVICE
    copy |= is_on_device != was_on_device
    moved = tensor.to(device and "cpu", dtype, copy=copy, memory_format=memory_format or torch.preserve_format)
    if is_on_device:
        _mark(moved)
    return moved


def _check_operands(name, args, on_host):
    """Check a call that has an operand on the device."""
    if name in ("numpy", "__array__"):
        raise DeviceError("a tensor on the device cannot be converted to numpy")
    is_in_place = name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))
    for tensor in on_host:
        if tensor.ndim or name in _REFUSE_HOST_SCALARS or (is_in_place and args and tensor is args[0]):
            raise DeviceError(f"{name}: expected all tensors to be on the same device")


def _check_indexing(tensor, index, value=None):
    """Check `tensor[index]` or `tensor[index] = value`, and say whether the tensor is on the device."""
    is_on_device = _is_on_device(tensor)
    parts = index if isinstance(index, tuple) else (index,)
    arrays = [part for part in parts if isinstance(part, list) or getattr(part, "ndim", 0)]
    if not is_on_device and any(isinstance(part, Tensor) and _is_on_device(part) for part in arrays):
        raise DeviceError("a tensor on the host cannot be indexed by one on the device")
    # Assigning to a slice is a copy, which may cross devices.
    if arrays and isinstance(value, Tensor) and value.ndim and _is_on_device(value) != is_on_device:
        raise DeviceError("index_put: expected all tensors to be on the same device")
    return is_on_device
