"""Small drawings as SVG, for a page or a file. All text is escaped here."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from exporters.report.legend import Band, Colour, is_light
from tracks.arrays import Floats
from tracks.metrics.miss_rate import MissRateCurve
from tracks.track import Span

_LANE, _MARGIN, _AXIS = 18, 170, 800
"""Pixels of a timeline: a lane's height, and the widths of its labels and of its frames."""
_SPARK_WH = (160, 22)
_PLOT_WH, _PLOT_CORNER = (300, 180), (50, 30)


def text(words: object) -> str:
    """For HTML and SVG alike. XML allows no control characters."""
    return escape(re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", str(words)))


def css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def _svg(size_wh: Sequence[float], title: str, parts: Sequence[str]) -> str:
    width, height = size_wh
    head = f'xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    looks = 'font-family="sans-serif" font-size="12"'
    return f'<svg {head} role="img" aria-label="{text(title)}" {looks}>{"".join(parts)}</svg>'


def _label(x: float, y: float, words: object, anchor: str = "start", fill: str = "#222") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{fill}">{text(words)}</text>'


def _bar(span: Span, scale: float, corner_xy: tuple[float, float], height: float, colour: Colour, name: str) -> str:
    place = f'x="{corner_xy[0] + span.first * scale:.1f}" y="{corner_xy[1]}" height="{height}"'
    width, tip = max((span.last + 1 - span.first) * scale, 1), f"{name} {span.first + 1} to {span.last + 1}"
    return f'<rect {place} width="{width:.1f}" fill="{css(colour)}"><title>{text(tip)}</title></rect>'


def _line(x: Floats, y: Floats, colour: str, width: float) -> str:
    """A NaN breaks the line."""
    drawn = ~np.isnan(y)
    starts = drawn & ~np.append(False, drawn[:-1])
    points = zip(starts[drawn], x[drawn], y[drawn], strict=True)
    steps = "".join(f"M{a:.0f} {b:.1f}h.1" if start else f"L{a:.0f} {b:.1f}" for start, a, b in points)
    return f'<path d="{steps}" fill="none" stroke="{colour}" stroke-width="{width}" stroke-linecap="round"/>'


def timeline(bands: Sequence[Band], frame_count: int) -> str:
    parts, top, scale = [], 0, _AXIS / frame_count
    for place, band in enumerate(bands):
        height = len(band.lanes) * _LANE + 6
        parts.append(f'<rect y="{top}" width="100%" height="{height}" fill="{"#fff" if place % 2 else "#f2f3f5"}"/>')
        parts.append(f"<g><title>{text(band.label)}</title>{_label(4, top + 16, band.label[:24])}</g>")
        for row, bars in enumerate(band.lanes):
            upper = top + 4 + row * _LANE
            for (name, colour), span in bars:
                parts.append(_bar(span, scale, (_MARGIN, upper), _LANE - 2, colour, name))
                if (span.last - span.first + 1) * scale > 8 * len(name) + 4:
                    ink = "#000" if is_light(colour) else "#fff"
                    parts.append(_label(_MARGIN + span.first * scale + 3, upper + 12, name, fill=ink))
        top += height
    for frame in np.unique(np.linspace(1, frame_count, 6).round().astype(int)):
        parts.append(_label(_MARGIN + (frame - 0.5) * scale, top + 14, frame, "middle"))
    return _svg((_MARGIN + _AXIS + 30, top + 20), "Behaviours by frame", [*parts, _label(4, top + 14, "Frame")])


def presence(spans: Sequence[Span], frame_count: int, colour: Colour) -> str:
    width, height = _SPARK_WH
    bars = (_bar(span, width / frame_count, (0, 6), height - 12, colour, "frames") for span in spans)
    return _svg(_SPARK_WH, "In view", [f'<path d="M0 {height / 2}H{width}" stroke="#ccc"/>', *bars])


def sparkline(values: Floats, full: float, colour: str, title: str) -> str:
    """Each pixel shows the peak of its values, so that one jump stays in sight. NaN is a gap, `full` the top."""
    width, height = _SPARK_WH
    peaks = np.fmax.reduceat(values, np.unique(np.arange(width) * len(values) // width))
    y = height - 2 - (height - 4) * np.minimum(peaks / full, 1)
    return _svg(_SPARK_WH, title, [_line(np.linspace(1, width - 1, len(y)), y, colour, 1.2)])


def plots(success: Sequence[float], precision: Sequence[float]) -> str:
    """The success and precision plots, side by side. Values are from 0 to 100."""
    (width, height), (left, top) = _PLOT_WH, _PLOT_CORNER
    parts = ['<rect width="100%" height="100%" fill="#fff"/>']
    for title, axis, last, values in (
        ("Success: % of true boxes", "IoU above", 1, success),
        ("Precision: % of true boxes", "Centres within, in pixels", len(precision) - 1, precision),
    ):
        for share in np.linspace(0, 1, 6):
            x, y = left + width * share, top + height * (1 - share)
            parts.append(f'<path d="M{left} {y:.0f}h{width}M{x:.0f} {top}v{height}" stroke="#e2e2e2"/>')
            parts += [
                _label(left - 6, y + 4, f"{100 * share:g}", "end"),
                _label(x, top + height + 16, f"{last * share:g}", "middle"),
            ]
        parts.append(
            _line(
                np.linspace(left, left + width, len(values)), top + height * (1 - np.array(values) / 100), "#1f5fd0", 2
            )
        )
        parts += [_label(left, top - 10, title), _label(left + width / 2, top + height + 34, axis, "middle")]
        left += width + 70
    return _svg((left - 50, top + height + 44), "Success and precision plots", parts)


def miss_rates(curves: Mapping[str, MissRateCurve], title: str) -> str:
    """Miss rate against false positives per image, both on logarithmic axes, for two curves."""
    (width, height), (left, top) = (480, 320), _PLOT_CORNER
    lowest = 0.01 if min(curve.miss_rate.min() for curve in curves.values()) < 0.1 else 0.1

    def x(false_per_image: Floats | float) -> Any:
        return left + width * (np.log10(np.clip(false_per_image, 0.001, 10)) + 3) / 4

    def y(miss_rate: Floats | float) -> Any:
        return top + height * np.log(np.clip(miss_rate, lowest, 1)) / np.log(lowest)

    parts = ['<rect width="100%" height="100%" fill="#fff"/>', _label(left, top - 10, f"Miss rate, %: {title}")]
    for tick in (0.001, 0.01, 0.1, 1, 10):
        parts.append(f'<path d="M{x(tick):.0f} {top}v{height}" stroke="#e2e2e2"/>')
        parts.append(_label(x(tick), top + height + 16, f"{tick:g}", "middle"))
    for tick in (tick for tick in (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1) if tick >= lowest):
        parts.append(f'<path d="M{left} {y(tick):.0f}h{width}" stroke="#e2e2e2"/>')
        parts.append(_label(left - 6, y(tick) + 4, f"{100 * tick:g}", "end"))
    along = np.geomspace(0.001, 10, width)
    for place, ((name, curve), colour) in enumerate(zip(curves.items(), ("#b3541e", "#1f5fd0"), strict=True)):
        parts.append(_line(x(along), y(curve.at(along)), colour, 2))
        legend = f"{name}: {100 * curve.log_average:.1f}% log-average"
        parts.append(_label(left + 8, top + height - 26 + 16 * place, legend, fill=colour))
    parts.append(_label(left + width / 2, top + height + 34, "False positives per image", "middle"))
    return _svg((left + width + 20, top + height + 44), "Miss rate against false positives per image", parts)
