"""The CUDA path. Without a GPU, a stand-in marks the tensors that would be on one, and is as strict."""

import weakref

import numpy as np
import pytest
import torch
from ase.build import bulk
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from deltaks.calculators import DeltaKS

CUDA = torch.device("cuda")


def names_cuda(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class StandIn(TorchFunctionMode):
    marked = weakref.WeakSet()  # shared, because the engine caches tables

    def on_gpu(self, tensor):
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        return tensor.untyped_storage() in self.marked

    def mark(self, tensor):
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        self.marked.add(tensor.untyped_storage())

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = any(map(self.on_gpu, tensors))
        if function == torch.Tensor.device.__get__:
            return CUDA if there else function(*args)
        if there and name in ("numpy", "__array__"):
            raise TypeError("a GPU tensor cannot become an array")
        if function is torch.device:
            return function(*args)
        places = [value for value in (*args, kwargs.get("device")) if isinstance(value, str | torch.device)]
        asked = any(map(names_cuda, places))
        if name == "to" and len(tensors) == 2:
            asked, places = self.on_gpu(tensors[1]), ["cpu"]
        args = ["cpu" if names_cuda(value) else value for value in args]
        result = function(
            *args, **{key: "cpu" if names_cuda(value) else value for key, value in kwargs.items()}
        )
        if asked or name == "cpu" or (name == "to" and places):
            result, there = result if asked == there and tensors else result.clone(), asked
        elif name in ("__getitem__", "__setitem__"):
            value = args[2] if name == "__setitem__" else None
            scattered = isinstance(value, torch.Tensor) and value.ndim and not self.on_gpu(value)
            assert self.on_gpu(args[0]) == there and not (there and scattered), f"{name} mixes devices"
        elif name in ("copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"):
            return result
        elif there:
            assert all(self.on_gpu(t) or t.ndim == 0 for t in tensors), f"{name} mixes devices"
        for leaf in tree_leaves(result):
            if there and isinstance(leaf, torch.Tensor):
                self.mark(leaf)
        return result


@pytest.fixture
def gpu(monkeypatch):
    """A function that calls another with a real GPU or the stand-in."""
    if torch.cuda.is_available():
        return lambda work: work()

    def run(work):
        with monkeypatch.context() as patch, StandIn():
            patch.setattr(torch.cuda, "is_available", lambda: True)
            patch.setattr(torch.cuda, "mem_get_info", lambda _: (8e10, 8e10))
            patch.setattr(torch._C._nn, "_parse_to", lambda device: (device, None, False, None))
            return work()

    return run


@pytest.mark.parametrize("method, symbols", [("delta", "CsCl"), ("hse06", "CsI")])
def test_cuda_gives_what_the_cpu_gives(gpu, method, symbols):
    atoms = bulk(symbols, "cesiumchloride", 4.5)
    atoms.positions[0] += 0.1

    def solve(device):
        calculator, moved = DeltaKS(method=method, kpts=(5, 5, 5), device=device), atoms.copy()
        calculator.get_potential_energy(moved)
        moved.positions[0] += 0.001
        return [calculator.get_property(name, moved) for name in ("energy", "band_gap", "forces", "stress")]

    for found, expected, tolerance in zip(
        gpu(lambda: solve("cuda")), solve("cpu"), (5e-4, 5e-4, 5e-4, 2e-5), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=tolerance)


def test_cuda_with_spin_symmetry_and_two_sizes_of_basis(gpu):
    def solve(device):
        atoms = bulk("AgI", "rocksalt", 6.1)
        atoms.calc = DeltaKS(method="pbe", kpts=(2, 2, 2), charge=1, device=device)
        return [
            atoms.get_potential_energy(),
            *atoms.get_magnetic_moments(),
            atoms.calc.get_pseudo_density(0).mean(),
        ]

    np.testing.assert_allclose(gpu(lambda: solve("cuda")), solve("cpu"), atol=2e-3)
