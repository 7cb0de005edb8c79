"""The basis functions that reach each of some places, and their dense block of a tiled matrix."""

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.radial import Shells
from deltaks.engine.lattice.geometry import Images
from deltaks.engine.system import System


def round_up(numbers: np.ndarray, step: int) -> np.ndarray:
    return (numbers + step - 1) // step * step


class Sites:
    """Each site lists atom images, and among their slots the `rows` that reach it, those first.

    Lists are filled up to a common length with functions that do not reach, and so are zero there.
    """

    def __init__(self, system: System, images: Images, distance: np.ndarray, shells: Shells) -> None:
        """`distance` (site, image) runs from each image to the nearest edge of the site."""
        self.system, self.size = system, shells.size
        radii = shells.radii[:, shells.radial_of]
        ends = radii.max(1)[system.crystal.kinds[images.atom]]
        depth = np.where(ends > 0, ends - distance, -np.inf)
        self.image_counts = np.maximum((depth > 0).sum(1), 1)
        order = np.argsort(-depth, axis=1)[:, : self.image_counts.max()]
        site = np.arange(len(order))[:, None]
        self.atom, self.shift = images.atom[site, order], images.shift[site, order]
        self.kind = system.crystal.kinds[self.atom]
        reaches = (radii[self.kind] > distance[site, order, None].clip(min=0)).reshape(len(order), -1)
        self.reached = reaches.any(1)
        # A kernel is compiled for each shape of product, so there should be few.
        self.counts = np.minimum(round_up(reaches.sum(1).clip(min=1), 8), reaches.shape[1])
        self.rows = np.argsort(~reaches, axis=1, kind="stable")[:, : self.counts.max()]

    def batches(self, size: int) -> list[np.ndarray]:
        """The reached sites, in groups with similar numbers of functions, so that little is padding."""
        order = np.argsort(self.counts, kind="stable")
        order = order[self.reached[order]]
        return [order[start : start + size] for start in range(0, len(order), size)]

    def select(self, batch: np.ndarray) -> tuple[int, np.ndarray]:
        """How many images a batch needs, and its rows."""
        rows = self.rows[batch, : self.counts[batch].max()]
        return int(rows.max()) // self.size + 1, rows

    def elements(self, batch: np.ndarray, other: Sites, others: np.ndarray) -> Tensor:
        """Where the (site, row, row of `other`'s sites) blocks of a batch lie in the flattened tiles."""
        pairs, tensor = self.system.pairs, self.system.geometry.tensor
        image, slot = np.divmod(other.select(others)[1], self.size)
        columns = pairs.column_key(other.atom[others], other.shift[others])[
            np.arange(len(others))[:, None], image
        ]
        images, rows = self.select(batch)
        keys = pairs.row_key(self.atom[batch, :images], self.shift[batch, :images])
        starts = pairs.table[keys[:, :, None] + columns[:, None]] * self.size**2
        starts = tensor(starts + slot[:, None].astype(np.int32)).flatten(0, 1)
        image, slot = np.divmod(rows, self.size)
        index = starts.index_select(0, tensor((image + images * np.arange(len(batch))[:, None]).ravel()))
        return index.view(*rows.shape, -1).add_(tensor(slot * self.size).int()[:, :, None])


def gather(tiles: Tensor, elements: Tensor) -> Tensor:
    return tiles.view(-1).index_select(0, elements.view(-1)).view(elements.shape)


def scatter(tiles: Tensor, elements: Tensor, blocks: Tensor) -> None:
    tiles.view(-1).scatter_add_(0, elements.view(-1).long(), blocks.view(-1))


def batch_size(device: torch.device, on_cpu: int, gpu_factor: int = 40) -> int:
    """Batches stay within the cache on a CPU, and are large enough to hide launches on a GPU."""
    return on_cpu if device.type == "cpu" else gpu_factor * on_cpu
