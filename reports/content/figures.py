"""A record's plots and pictures, in rows."""

from collections.abc import Iterator, Sequence

from analyses.evidence import Frame, Image, Plot, Series
from reports.content.blocks import Figure, Figures
from reports.plots.figure import FULL_WIDTH, HALF_WIDTH, draw, needs_full_width
from reports.plots.raster import draw_image
from reports.status import Json

_IMAGES_IN_A_ROW, _IMAGE_WIDTH = 4, 114


def figure_rows(record: Json) -> list[Figures]:
    return [*_images(record.get("images", [])), *_plots(record["plots"])]


def _plots(plots: Sequence[Json]) -> Iterator[Figures]:
    """Neighbours share a row where both read well at half the width."""
    waiting = [Plot(**{**plot, "series": [Series(**series) for series in plot["series"]]}) for plot in plots]
    while waiting:
        wide = needs_full_width(waiting[0])
        count = 1 if any(map(needs_full_width, waiting[:2])) else 2
        yield Figures([_plot(plot, FULL_WIDTH if wide else HALF_WIDTH) for plot in waiting[:count]], 1 if wide else 2)
        del waiting[:count]


def _plot(plot: Plot, width: int) -> Figure:
    try:
        return Figure(plot.title, plot.note, draw(plot, width))
    except (ValueError, TypeError, IndexError) as error:  # one check's bad plot must not cost the whole report
        return Figure(plot.title, f"This plot could not be drawn ({error}). Its data is in the record.", None)


def _images(images: Sequence[Json]) -> Iterator[Figures]:
    for start in range(0, len(images), _IMAGES_IN_A_ROW):
        yield Figures([_image(image) for image in images[start : start + _IMAGES_IN_A_ROW]], _IMAGES_IN_A_ROW)


def _image(image: Json) -> Figure:
    try:
        frames = [Frame(**frame) for frame in image["frames"]]
        return Figure("", image["caption"], draw_image(Image(image["caption"], image["png"], frames), _IMAGE_WIDTH))
    except (ValueError, OSError, SyntaxError):  # Pillow raises each of these
        return Figure("", f"{image['caption']} (This picture is damaged.)", None)
