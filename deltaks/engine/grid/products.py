"""Single-precision matrix products at the processor's full rate."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch


@contextmanager
def _precision(name: str) -> Iterator[None]:
    settings = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, settings.fp32_precision = settings.fp32_precision, name
    try:
        yield
    finally:
        settings.fp32_precision = before


@cache
def _onednn_keeps_precision() -> bool:
    probe = torch.linspace(0.5, 1.5, 2 * 256**2, dtype=torch.float32).view(2, 256, 256)
    identity = torch.eye(256, dtype=torch.float32).repeat(2, 1, 1)
    with _precision("bf16"):
        return torch.equal(torch.bmm(probe, identity), probe)


@contextmanager
def fast_products() -> Iterator[None]:
    """Sends float32 products to oneDNN, which on AMD processors is twice as fast as torch's MKL.

    torch does so only when bfloat16 is allowed. oneDNN takes up that offer only on processors with matrix
    units; there the probe fails, and the products stay with MKL in full precision.
    """
    with _precision("bf16" if _onednn_keeps_precision() else "ieee"):
        yield
