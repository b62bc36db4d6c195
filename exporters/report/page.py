"""Annotations -> one HTML page that needs no other file, runs no script and shows no picture of anyone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from exporters.report import charts
from exporters.report.charts import text
from exporters.report.legend import Entry, Legend
from tracks.annotation import Annotation
from tracks.arrays import Floats, Ints
from tracks.boxes import centres, to_xyxy
from tracks.rows import Rows, by_frame
from tracks.track import Span

_MOST_TARGETS = 500
"""Rows of one sequence's table."""
_FULL_CHANGE = 6.0
"""At the top of a sparkline: box sizes a second, and likewise the logarithm of the area."""
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1e21; background: #fff; max-width: 1080px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #ccd; margin-top: 1.6em }
table { border-collapse: collapse; margin: .6em 0 }
th, td { padding: 1px 14px 1px 0; text-align: left; border-bottom: 1px solid #eee }
svg { max-width: 100%; height: auto; vertical-align: middle }
summary { font-size: 1.15em; font-weight: 600; margin-top: 1em; cursor: pointer }
.cards, .beside { display: flex; flex-wrap: wrap; gap: 12px; align-items: start }
.cards div { background: #f2f3f5; border-radius: 6px; padding: 8px 16px }
.cards b { display: block; font-size: 1.6em }
.swatch { display: inline-block; width: .9em; height: .9em; margin-right: .4em; border-radius: 2px }
.quiet { color: #5b6068 }
"""
_TITLES = {
    "HOTA": "HOTA",
    "DetA": "Detection accuracy (DetA)",
    "AssA": "Association accuracy (AssA)",
    "MOTA": "MOTA",
    "IDF1": "IDF1",
    "IDSW": "Identity switches (IDSW)",
    "accuracy": "Accuracy: mean IoU, %",
    "robustness": "Robustness: losses per target",
    "success_auc": "Success: area under the plot, %",
    "precision_20px": "Centres within 20 pixels, %",
    "precision_iou80": "Precision at IoU 0.8, %",
    "recall_iou80": "Recall at IoU 0.8, %",
    "f1_iou80": "F1 at IoU 0.8, %",
    "true_boxes": "True boxes",
    "workload": "Boxes {}",
    "effort_saved": "Effort saved, %",
    "unidentified": "Targets unidentified, %",
    "behaviour_overlap": "Behaviour overlap, %",
    "behaviours": "Overlap of {}, %",
}
_BY_SEQUENCE = ("HOTA", "MOTA", "IDF1", "IDSW", "accuracy", "f1_iou80", "effort_saved")
"""Few enough for a row each."""


def page(
    title: str, annotations: Sequence[Annotation], figures: Mapping[str, Any] | None, problems: Sequence[str]
) -> str:
    """`figures` score the pre-labels against the submitted work, where tasks have both."""
    all_rows = [Rows.of(annotation) for annotation in annotations]
    legends = [Legend.of(rows) for rows in all_rows]
    boxes = sum(len(rows.frames) for rows in all_rows)
    cards = {
        "videos": len(annotations),
        "tracks": sum(len(annotation.targets) for annotation in annotations),
        "boxes": boxes,
        "keyframes": sum(len(track.keyframes) for annotation in annotations for track in annotation.tracks),
        "groups": sum(len(annotation.groups) for annotation in annotations),
        "behaviours": sum(len(annotation.actions) for annotation in annotations),
        "problems": len(problems),
    } | ({"% of effort saved": figures["effort_saved"]} if figures else {})
    found = f"<ul>{''.join(f'<li>{text(problem)}</li>' for problem in problems)}</ul>" if problems else "<p>None.</p>"
    tiles = "".join(f"<div><b>{shown(count)}</b>{what}</div>" for what, count in cards.items())
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{text(title)}</title><style>{_STYLE}</style><h1>{text(title)}</h1>",
        f'<div class="cards">{tiles}</div>',
        f"<h2>Problems found</h2>{found}",
        f"<h2>Pre-labels against submitted work</h2>{_metrics(figures)}",
        "<h2>Videos</h2>",
        *(
            _sequence(rows, legend, opened=place < 10)
            for place, (rows, legend) in enumerate(zip(all_rows, legends, strict=True))
        ),
        "</html>\n",
    ]
    return "\n".join(parts)


def _table(header: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """Cells are HTML already."""
    lines = ("".join(f"<td>{cell}</td>" for cell in row) for row in rows)
    head = "".join(f"<th>{cell}</th>" for cell in header)
    return f"<table><tr>{head}</tr>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _metrics(figures: Mapping[str, Any] | None) -> str:
    if not figures:
        return '<p class="quiet">No task was scored. That takes both a prediction and a submitted annotation.</p>'
    header, *sequences = sequence_rows(figures["sequences"])
    of_boxes: dict[str, Any] = {
        **figures,
        "behaviour_overlap": None,
        "behaviours": {},
    }  # Pre-labels have no behaviours.
    overall = _table(("Measure", "Value"), (map(text, row) for row in figure_rows(of_boxes)))
    plots = charts.plots(figures["success_plot"], figures["precision_plot"])
    return (
        '<p class="quiet">Effort saved compares the boxes to remove, add, adjust or label with drawing every box.</p>'
        f'<div class="beside">{overall}<div>{plots}{_table(header, (map(text, row) for row in sequences))}</div></div>'
    )


def _sequence(rows: Rows, legend: Legend, *, opened: bool) -> str:
    annotation, video = rows.annotation, rows.annotation.video
    pieces = defaultdict(list)
    for place, entry in enumerate(legend.of_tracks):
        pieces[entry].append(place)
    own_rows, xywh = by_frame(rows.places), rows.upright_xywh()
    table = [
        _target(rows, entry, places, np.concatenate(list(map(own_rows, places))), xywh)
        for entry, places in list(pieces.items())[:_MOST_TARGETS]
    ]
    facts = "{}x{}".format(*video.size_wh) + f", {video.frame_count:,} frames at {video.fps:.5g} a second"
    if len(pieces) > _MOST_TARGETS:
        facts += f". The first {_MOST_TARGETS} of {len(pieces):,} targets are listed"
    timeline = charts.timeline(bands, video.frame_count) if (bands := legend.timeline(annotation)) else ""
    header = "Target", "Label", "Identity", "Frames", "Boxes", "Keyframes", "In view", "Movement", "Change of area"
    return (
        f'<details{" open" * opened}><summary>{text(annotation.name)}</summary><p class="quiet">{facts}.</p>'
        f"{timeline}{_table(header, table) if table else ''}</details>"
    )


def _target(rows: Rows, entry: Entry, places: Sequence[int], own: Ints, all_xywh: Floats) -> list[str]:
    video, tracks = rows.annotation.video, [rows.tracks[place] for place in places]
    own = own[np.argsort(rows.frames[own], kind="stable")]
    frames, xywh = rows.frames[own], all_xywh[own]
    sides = np.maximum(xywh[:, 2:], 1)
    moves = np.linalg.norm(np.diff(centres(to_xyxy(xywh)), axis=0) / np.maximum(sides[1:], sides[:-1]), axis=1)
    changes = np.full((2, video.frame_count), np.nan)
    changes[:, frames[1:]] = np.where(
        np.diff(frames) == 1, [moves, np.abs(np.diff(np.log(sides.prod(axis=1))))], np.nan
    )
    spans: list[Span] = [span for track in tracks for span in track.keyframes.spans(video.frame_count)]
    return [
        f'<span class="swatch" style="background:{charts.css(entry.colour)}"></span>{text(entry.name)}',
        text(", ".join(dict.fromkeys(track.label for track in tracks if track.label))),
        text(", ".join(dict.fromkeys(track.identity for track in tracks if track.identity))),
        f"{frames[0] + 1} to {frames[-1] + 1}" if len(frames) else "",
        shown(len(frames)),
        shown(sum(len(track.keyframes) for track in tracks)),
        charts.presence(spans, video.frame_count, entry.colour),
        charts.sparkline(changes[0] * video.fps, _FULL_CHANGE, "#1f5fd0", "Movement"),
        charts.sparkline(changes[1] * video.fps, _FULL_CHANGE, "#d0342c", "Change of area"),
    ]


def shown(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.1f}"


def figure_rows(figures: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Title and value, of those that apply."""
    for key, title in _TITLES.items():
        if isinstance(value := figures[key], dict):
            yield from (
                (title.format(name), shown(each))
                for name, each in value.items()
                if (key, name) != ("workload", "total")
            )
        elif value is not None:
            yield title, shown(value)


def sequence_rows(sequences: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """A header, and a row for each."""
    header = ["Sequence", "HOTA", "MOTA", "IDF1", "IDSW", "Accuracy", "F1 at 0.8", "Effort saved"]
    return [header, *([name, *(shown(own[key]) for key in _BY_SEQUENCE)] for name, own in sequences.items())]
