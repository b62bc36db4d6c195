"""The command that brings back what the filter kept out of a task's pre-labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from exporters.label_studio import results
from importers.label_studio import saved_annotation
from importers.label_studio_press import Json, Region, regions
from ml_backend.cache import digest, in_use
from ml_backend.learning.unwanted.evidence import missing
from ml_backend.workflows.assisting.late_prelabels import add_missing
from ml_backend.workflows.assisting.library import Errand
from ml_backend.workflows.assisting.press import Press
from ml_backend.workflows.prelabelling.prelabeller import sparse_tolerance
from tracks.keys import keyframes_of


def held(press: Press, region: Region, frame: int | None = None) -> str:
    """The tracks are found again, and told by their boxes: the filter may have changed since the task's pre-labels."""
    if not press.predictions:
        return "There are no pre-labels yet. Try again in a while."
    shown = [result for each in press.predictions[0].values() for result in each.results]
    key = ("held", press.order.key, press.order.created, press.order.rate, digest(shown))
    found = press.library.errands.result(key, partial(_unproposed, press, shown))
    if frame is not None:
        found = [each for each in found if keyframes_of(each.keys()).visible(np.array([frame])).all()]
    added, advice = add_missing(press, region, found, "held")
    if not added:
        return f"No track of this class is held back{'' if frame is None else f' on frame {frame + 1}'}.{advice}"
    return f"Added {added} of the held-back tracks. Those that you submit teach the filter.{advice}"


def _unproposed(press: Press, shown: Sequence[Json], errand: Errand) -> list[Region]:
    order, delivery = press.order, press.library.delivery
    learnt = replace(delivery.recipe(order.project)[1], filter=None)
    with in_use(delivery.fetch(order)) as path:
        found = delivery.prelabeller.annotate(path, order.roles, partial(setattr, errand, "share"), learnt)
    left = missing(found.tracks, saved_annotation(shown, "", found.video, order.rate).tracks, found.video)
    left_out = replace(found, tracks=tuple(replace(track, id=f"held-{track.id}") for track in left))
    written = results(left_out, order.roles, order.rate, sparse_tolerance(found)).results
    return [each for each in regions(written, order.roles).values() if each.sequence]
