"""A real-space mesh cut into blocks, and the basis functions' values on them."""

import math

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.geometry import Geometry, Images
from deltaks.engine.harmonics import solid_harmonics
from deltaks.engine.mesh import Shape
from deltaks.engine.radial import Shells
from deltaks.engine.sites import Sites
from deltaks.engine.system import System


class Blocks:
    def __init__(self, system: System, shape: Shape, block: Shape, shells: Shells) -> None:
        """`block` divides `shape`. `shells` are the system's own, or a smoothed copy."""
        self.system, self.shape, self.block = system, shape, block
        self.grid = tuple(n // b for n, b in zip(shape, block, strict=True))
        self.points = math.prod(block)
        self.counts, self.spline = shells.counts, shells.spline().to(system.device, torch.float32)
        half = (np.array(block) - 1) / 2
        self.centres = (np.indices(self.grid).reshape(3, -1).T * block + half) / shape
        self.offsets = system.geometry.tensor((np.indices(block).reshape(3, -1).T - half) / shape)
        self.edges = (half / shape)[:, None] * system.geometry.numpy()[0]
        corner = (self.offsets @ system.geometry.lattice).norm(dim=1).max().item()
        images = Images.around(system.geometry, self.centres, shells.radii.max() + corner)
        self.sites = Sites(system, images, clearance(images.vector, self.edges))

    def split(self, field: Tensor) -> Tensor:
        """A field on the mesh as (block, point)."""
        sizes = [n for pair in zip(self.grid, self.block, strict=True) for n in pair]
        return field.reshape(sizes).permute(0, 2, 4, 1, 3, 5).reshape(-1, self.points)

    def join(self, field: Tensor) -> Tensor:
        return field.view(*self.grid, *self.block).permute(0, 3, 1, 4, 2, 5).reshape(self.shape)

    def values(self, geometry: Geometry, batch: np.ndarray) -> Tensor:
        """The functions that reach a batch of blocks, as (block, row, point) in single precision."""
        sites, tensor = self.sites, geometry.tensor
        images, rows = sites.select(batch)
        centres = tensor(self.centres[batch, None] - sites.shift[batch, :images])
        centres = (centres - geometry.fractional[tensor(sites.atom[batch, :images])]) @ geometry.lattice
        offsets = (self.offsets @ geometry.lattice).T.float().contiguous()
        vectors = centres.view(-1, 3).T.float().contiguous()[:, :, None] + offsets[:, None]
        distances = (vectors.square().sum(0) + 1e-12).sqrt()
        radial = self.spline(distances, tensor(sites.kind[batch, :images].reshape(-1, 1)))
        harmonics = solid_harmonics(vectors, len(self.counts) - 1)
        parts = zip(radial.split(list(self.counts)), harmonics, strict=True)
        values = torch.cat([(g[:, None] * y).view(-1, self.points) for g, y in parts])
        image, slot = np.divmod(rows, sites.size)
        wanted = (slot * len(batch) + np.arange(len(batch))[:, None]) * images + image
        return values.index_select(0, tensor(wanted.ravel())).view(*rows.shape, self.points)


def clearance(vectors: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A close lower bound on the distance from `vectors` to the box Σ t_i edge_i, |t_i| ≤ 1."""
    length = np.linalg.norm(vectors, axis=-1)
    return length - np.abs(vectors @ edges.T).sum(-1) / length.clip(min=1e-9)
