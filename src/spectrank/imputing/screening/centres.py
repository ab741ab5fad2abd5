"""The robust units in which the values of a panel's series are screened."""

from dataclasses import dataclass

import numpy as np

from ...checks import Floats
from ...distributions.marginal import Standardisation
from ...distributions.series_scales import fit_power
from ...storage.records import stored
from ...storage.shapes import expect
from ...tables.cells import Cells
from ...tables.groups import Groups

_WIDTH = 0.8  # The quantile of a series' distances from its median.


@stored("series_centres", "usual fitted")
@dataclass(frozen=True, eq=False)
class SeriesCentres:
    """The median and the width of each series, so that none is suspect for being large.

    Attributes:
        usual: The intercept and the slope of a log width, given the log of the median's size. No
            series counts as narrower than that, since a few values may be close by chance.
        fitted: The median and the width of each labelled series, of shape (2, labels, columns).
    """

    usual: Floats
    fitted: Floats

    @classmethod
    def fit(cls, cells: Cells) -> "SeriesCentres | None":
        """Return those of a panel, or None for any other table."""
        if cells.order is None or not cells.order.timeline.is_panel:
            return None
        series, medians, widths = _summarise(cells)
        usual = np.zeros((2, medians.shape[1]))
        for at, (sizes, own) in enumerate(zip(_log_sizes(medians).T, widths.T, strict=True)):
            if (varies := own > 0).any():
                x, y = sizes[varies], np.log(own[varies])
                slope = max(fit_power(x, y), 0)
                usual[:, at] = np.median(y - slope * x), slope
        return cls(usual, series.tabulate(np.array([medians, widths])))

    def measure(self, cells: Cells) -> Standardisation:
        """Return each cell's median and width. A cell that cannot be judged has infinite width.

        That is one outside the grid, or of a new series if its later rows must not be read.
        """
        assert cells.order is not None
        timeline = cells.order.timeline
        found = Groups.look_up(self.fitted, timeline.groups)
        if np.isnan(found[0]).any() and not cells.order.causal:
            series, *own = _summarise(cells)
            found = np.where(np.isnan(found[0]), np.array(own)[:, series.places], found)
        widths = np.fmax(found[1], np.exp(self.usual[0] + self.usual[1] * _log_sizes(found[0])))
        whole = Standardisation.fit(cells.values) if timeline.columns is not None else None
        others = (whole.means, whole.units) if whole else (0.0, 1.0)
        medians, widths = (
            timeline.tabled(grid, np.full(cells.values.shape, other))
            for grid, other in zip((found[0], widths), others, strict=True)
        )
        return Standardisation(np.nan_to_num(medians), np.where(np.isnan(medians), np.inf, widths))

    def check_shapes(self, columns: int) -> None:
        expect(self, usual=(2, None), fitted=(2, None, self.usual.shape[1]))
        if self.usual.shape[1] != 1:
            expect(self, usual=(2, columns))


def _summarise(cells: Cells) -> tuple[Groups, Floats, Floats]:
    """Return the series of a grid, their medians, and their widths or NaN if they never move."""
    assert cells.order is not None
    timeline = cells.order.timeline
    grid = timeline.gridded(cells.values)
    series = Groups(timeline.groups)
    medians = series.quantiles(grid, 0.5)
    distances = np.abs(grid - medians[series.places])
    return series, medians, series.quantiles(np.where(distances > 0, distances, np.nan), _WIDTH)


def _log_sizes(medians: Floats) -> Floats:
    return np.log(np.where(np.abs(medians) > 0, np.abs(medians), 1))
