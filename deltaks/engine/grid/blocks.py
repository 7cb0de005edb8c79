"""A real-space mesh cut into blocks, and the basis functions' values on them."""

import math
from itertools import product

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.harmonics import solid_harmonics
from deltaks.engine.basis.radial import Shells
from deltaks.engine.basis.splines import FINE_STEP
from deltaks.engine.grid.mesh import Shape
from deltaks.engine.grid.sites import Sites
from deltaks.engine.lattice.geometry import Geometry, Images
from deltaks.engine.system import System


class Grid:
    """A mesh of `shape` in blocks of `block` points, which divides it."""

    def __init__(self, geometry: Geometry, shape: Shape, block: Shape) -> None:
        self.shape, self.block, self.points = shape, block, math.prod(block)
        self.counts = tuple(n // b for n, b in zip(shape, block, strict=True))
        half = (np.array(block) - 1) / 2
        self.centres = (np.indices(self.counts).reshape(3, -1).T * block + half) / shape
        self.offsets = (np.indices(block).reshape(3, -1).T - half) / shape
        lattice = geometry.numpy()[0]
        self.edges = (half / shape)[:, None] * lattice
        self.corner = np.linalg.norm(self.offsets @ lattice, axis=1).max()

    def split(self, field: Tensor) -> Tensor:
        """A field on the mesh as (block, point)."""
        sizes = [n for pair in zip(self.counts, self.block, strict=True) for n in pair]
        return field.reshape(sizes).permute(0, 2, 4, 1, 3, 5).reshape(-1, self.points)

    def join(self, field: Tensor) -> Tensor:
        return field.view(*self.counts, *self.block).permute(0, 3, 1, 4, 2, 5).reshape(self.shape)


class Blocks:
    """On a block, r² and each solid harmonic are polynomials in the mesh's indices.

    All that depends on the geometry is in their few coefficients, so only those go through autograd.
    """

    def __init__(self, system: System, grid: Grid, shells: Shells, which: np.ndarray | None = None) -> None:
        """`shells` are the system's own, or a changed copy. `which` picks some of the grid's blocks."""
        self.grid, self.shells, tensor = grid, shells, system.geometry.tensor
        self.centres = grid.centres if which is None else grid.centres[which]
        self.table = shells.fine_table(system.device)
        images = Images.around(system.geometry, self.centres, shells.radii.max() + grid.corner)
        self.sites = Sites(system, images, clearance(images.vector, grid.edges), shells)
        degree = max(2, len(shells.counts) - 1)
        powers = np.array([p for p in product(range(degree + 1), repeat=3) if sum(p) <= degree])
        scale, nodes = np.array(grid.block) / 2 / grid.shape, 2 * powers / degree - 1
        self.monomials = tensor(((grid.offsets / scale) ** powers[:, None]).prod(2)).float()
        self.nodes = tensor(nodes * scale)
        self.from_nodes = tensor(np.linalg.inv((nodes ** powers[:, None]).prod(2)))

    def _polynomials(self, geometry: Geometry, batch: np.ndarray) -> tuple[Tensor, Tensor]:
        """Coefficients of (r / FINE_STEP)² as (block × image, ·), and of the harmonics as (block, row, ·)."""
        sites, tensor = self.sites, geometry.tensor
        images, rows = sites.select(batch)
        centres = tensor(self.centres[batch, None] - sites.shift[batch, :images])
        centres = (centres - geometry.fractional[tensor(sites.atom[batch, :images])]).view(-1, 1, 3)
        vectors = ((centres + self.nodes) @ geometry.lattice).permute(2, 0, 1)
        first, *others = solid_harmonics(vectors, len(self.shells.counts) - 1)
        harmonics = torch.cat([first.expand(1, *vectors.shape[1:]), *others]).flatten(0, 1)
        harmonics = harmonics.index_select(0, self._places(batch, self.shells.harmonic_of)[0])
        squares = vectors.square().sum(0) / FINE_STEP**2
        return (squares @ self.from_nodes).float(), (harmonics @ self.from_nodes).float().view(
            *rows.shape, -1
        )

    def _places(self, batch: np.ndarray, channel_of: np.ndarray) -> tuple[Tensor, Tensor]:
        """Each row's place among (channel, block, image), and among (block, image)."""
        images, rows = self.sites.select(batch)
        image, slot = np.divmod(rows, self.sites.size)
        image = (image + images * np.arange(len(batch))[:, None]).ravel()
        places = np.stack([channel_of[slot].ravel() * len(batch) * images + image, image])
        return self.sites.system.geometry.tensor(places).unbind()  # type: ignore[return-value]

    def _kinds(self, geometry: Geometry, batch: np.ndarray) -> Tensor:
        return geometry.tensor(self.sites.kind[batch, : self.sites.select(batch)[0]].reshape(-1, 1))

    def values(self, geometry: Geometry, batch: np.ndarray) -> Tensor:
        """The functions that reach a batch of blocks, as (block, row, point) in single precision."""
        squares, harmonics = self._polynomials(geometry, batch)
        (radial,) = self.table(squares @ self.monomials, self._kinds(geometry, batch))
        radial = radial.flatten(0, 1).index_select(0, self._places(batch, self.shells.radial_of)[0])
        return (harmonics @ self.monomials).mul_(radial.view(*harmonics.shape[:2], -1))

    def variation(self, geometry: Geometry, batch: np.ndarray, partner: Tensor) -> Tensor:
        """A scalar with the gradient of Σ partner · values."""
        squares, harmonics = self._polynomials(geometry, batch)
        channel, image = self._places(batch, self.shells.radial_of)
        harmonics, partner = harmonics.flatten(0, 1), partner.flatten(0, 1)
        with torch.no_grad():
            parts = self.table(squares @ self.monomials, self._kinds(geometry, batch), slope=True)
            radial, slope = (part.flatten(0, 1).index_select(0, channel).mul_(partner) for part in parts)
            by_harmonics = radial @ self.monomials.T
            by_squares = slope.mul_(harmonics @ self.monomials) @ self.monomials.T
        return (harmonics * by_harmonics + squares.index_select(0, image) * by_squares).sum()


def clearance(vectors: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """A close lower bound on the distance from `vectors` to the box Σ t_i edge_i, |t_i| ≤ 1."""
    length = np.linalg.norm(vectors, axis=-1)
    return length - np.abs(vectors @ edges.T).sum(-1) / length.clip(min=1e-9)
