"""The fitted classifier: a pixel's logits are those of its own term plus those of its context."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from .._input.raster import Raster
from .._input.source import ImageSource
from .._input.space import WorkingSpace
from .._numeric.simd import SIMD_WIDTH
from .context import compute_context, fill_empty_cells
from .encoding import Encoder
from .network import Network
from .pixel_term import NO_COARSE_PLANES, CoarsePlanes, compute_pixel_logits

MAX_RADIUS = 1024

type StripScorer = Callable[[slice], np.ndarray]
"""Returns each class's logits for the pixels of some rows, followed by a vector of padding."""


class Rule(Protocol):
    """What the estimator applies. An old model file gives another kind than a fit does."""

    @property
    def space(self) -> WorkingSpace: ...

    @property
    def radius(self) -> int:
        """The maximum distance in pixels at which a neighbour affects a label."""

    @property
    def min_strip_height(self) -> int: ...

    def bind(self, image: ImageSource, is_table: bool) -> Self:
        """Return the rule for all tiles of `image`."""

    def create_scorer(self, raster: Raster, n_jobs: int | None) -> StripScorer: ...


@dataclass(frozen=True, eq=False)
class ContextRule:
    encoder: Encoder
    radius: int
    pixel_network: Network
    context_network: Network | None = None
    min_strip_height = 16

    @property
    def space(self) -> WorkingSpace:
        return self.encoder.space

    def bind(self, image: ImageSource, is_table: bool) -> Self:
        """Drop the spatial inputs for a table. Training drops them from some examples too."""
        if not is_table:
            return self
        hidden, output = self.pixel_network
        spatial = slice(1 + self.space.n_channels, hidden.shape[1])
        network = Network(*(np.delete(layer, spatial, axis=1) for layer in (hidden, output)))
        return replace(self, radius=0, pixel_network=network, context_network=None)

    def compute_logits(self, inputs: np.ndarray) -> np.ndarray:
        """Return the logits of examples, whose columns hold the inputs of both terms."""
        count = self.pixel_network.hidden.shape[1] - 1
        logits = self.pixel_network.apply(inputs[:count])
        return (
            logits + self.context_network.apply(inputs[count:]) if self.context_network else logits
        )

    def create_scorer(self, raster: Raster, n_jobs: int | None) -> StripScorer:
        coarse = NO_COARSE_PLANES
        if self.context_network:
            context = compute_context(self.encoder, raster, self.radius, n_jobs)
            planes = np.vstack([context.surrounds, self.context_network.apply(context.inputs)])
            coarse = CoarsePlanes(context.grid, fill_empty_cells(planes, context))

        source = self.space.create_source(raster)
        width = raster.shape[1]

        def score_strip(rows: slice) -> np.ndarray:
            if self.radius or width >= SIMD_WIDTH:
                reader = self.encoder.create_reader(source, raster.shape)
            else:  # A table's rows form one run, which fills the vectors.
                shape = 1, (rows.stop - rows.start) * width
                reader = self.encoder.create_reader(source, shape, rows.start * width)
                rows = slice(0, 1)
            return compute_pixel_logits(reader, coarse, self.pixel_network, rows)

        return score_strip
