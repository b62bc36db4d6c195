"""Open-set identification: each sighting's posterior over the known identities and a stranger.

Appearance, bib and time each give a likelihood ratio, and these multiply (naive Bayes). Belief propagation then adds
that nobody is in two places at once.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ml_backend.identity.appearance import Gallery, View
from ml_backend.identity.bibs import BibIndex, Votes
from ml_backend.identity.timeline import Anchor, Forecast, Place, Timeline, clashes
from tracks.arrays import Floats
from tracks.race import Runner, is_placeholder


@dataclass(frozen=True)
class MatcherParams:
    sure: float = 0.95
    """The posterior from which a name is filled in. Raising it leaves more tracks for the review."""
    candidates: int = 20
    """Kept for each sighting. Raising it costs memory."""
    batch: int = 600
    """Sightings of one camera that compete for identities. Time grows with its square."""
    most_pairs: int = 6_000_000
    """Of a sighting and an identity, in one batch. Each takes about 40 bytes."""
    stranger_odds: float = 0.5
    """Prior odds that a sighting is nobody known. Raising this or the next fills in fewer names."""
    least_strangers: int = 6
    """The least such odds, against one known person."""
    placeholder_prior: float = 0.2
    """Of someone with only a placeholder, against a runner. Raising it lets passers-by take runners' tracks."""


MATCHER = MatcherParams()


@dataclass(frozen=True, eq=False)
class Sighting:
    """One target in one video."""

    place: Place
    vectors: Floats
    """(crops, D)"""
    votes: Votes = field(default_factory=dict)
    identity: str = ""
    """As a person confirmed it."""
    pseudo_label: str = ""
    """Else the identity, if any, under which its crops enter the gallery."""

    def view(self) -> View:
        return View(self.identity or self.pseudo_label, self.place.camera, self.vectors)


@dataclass(frozen=True)
class Candidate:
    identity: str
    probability: float
    similarity: float | None
    """The gallery's score, if it has pictures of this identity."""
    bib: str | None
    """What was read, if it speaks for this identity."""
    late: float | None
    """Seconds after the timeline expected the runner."""

    def evidence(self) -> str:
        parts = ["under 1%" if self.probability < 0.01 else f"{min(self.probability, 0.99):.0%}"]
        parts += [] if self.similarity is None else [f"looks {self.similarity:.2f}"]
        parts += [f"bib read as {self.bib}"] if self.bib else []
        parts += [] if self.late is None else [f"{abs(self.late):.0f} s {'late' if self.late > 0 else 'early'}"]
        return ", ".join(parts)


@dataclass(frozen=True)
class Suggestion:
    candidates: tuple[Candidate, ...]
    """The likeliest first. Only those with some evidence."""
    sure: str | None = None
    """The identity to fill in without asking."""


@dataclass(frozen=True)
class Enrolment:
    """What a project knows apart from its tracks."""

    runners: Sequence[Runner] = ()
    guns: Mapping[str, float] = field(default_factory=dict)
    views: Sequence[View] = ()
    calibrated: bool = True
    """Whether the vectors are of the kind on which the evidence was measured. If not, they only rank candidates."""


class Matcher:
    def __init__(self, known: Enrolment, sightings: Sequence[Sighting]) -> None:
        self._sightings, self._runners, self._calibrated = sightings, known.runners, known.calibrated
        views = [sighting.view() for sighting in sightings]
        named = [*known.views, *(view for view in views if view.identity)]
        self._gallery = Gallery(named, [view for view in views if not view.identity]) if named else None
        in_gallery = self._gallery.identities if self._gallery else []
        self.identities = list(dict.fromkeys([*(runner.identity for runner in known.runners), *in_gallery]))
        self._columns = {identity: column for column, identity in enumerate(self.identities)}
        self._gallery_columns = np.array([self._columns[identity] for identity in in_gallery], dtype=int)
        weak = [bool(known.runners) and is_placeholder(identity) for identity in self.identities]
        self._priors = np.where(weak, MATCHER.placeholder_prior, 1).astype(np.float32)
        self._bibs = BibIndex([runner.bib for runner in known.runners])
        self._timeline = Timeline(known.runners, known.guns)

        self._claims: dict[int, list[Sighting]] = defaultdict(list)
        """The sightings that people gave each identity, or whose placeholder it is."""
        for sighting in sightings:
            if identity := sighting.identity or sighting.pseudo_label * is_placeholder(sighting.pseudo_label):
                self._claims[self._columns[identity]].append(sighting)
        self._anchors = list(self._anchors_of((sighting, self._certain_column(sighting)) for sighting in sightings))
        self._guns = self._timeline.guns(self._anchors)

    def suggest_all(self) -> dict[Sighting, Suggestion]:
        """For every sighting that no person named."""
        by_camera = defaultdict(list)
        for sighting in sorted(self._sightings, key=_moment):
            if not sighting.identity:
                by_camera[sighting.place.camera].append(sighting)
        found: dict[Sighting, Suggestion] = {}
        size = max(min(MATCHER.batch, MATCHER.most_pairs // (len(self.identities) + 1)), 1)
        for unnamed in by_camera.values():
            for batch in (unnamed[start : start + size] for start in range(0, len(unnamed), size)):
                found.update(zip(batch, self._suggest(batch), strict=True))

        filled = defaultdict(list)
        for sighting, suggestion in found.items():
            if suggestion.sure:
                filled[suggestion.sure].append(sighting)
        for identity, rivals in filled.items():
            places = [rival.place for rival in rivals]
            clashing = clashes(places, places, self._columns[identity] < len(self._runners))
            for row in np.flatnonzero((clashing & ~np.eye(len(rivals), dtype=bool)).any(axis=1)):
                found[rivals[row]] = replace(found[rivals[row]], sure=None)
        return found

    def suggest(self, sighting: Sighting, replaces: Sighting | None = None) -> Suggestion:
        """For one track as it is in the editor now, which may be a stored sighting that was edited."""
        here = sighting.place
        neighbours = [one for one in self._sightings if one.place.camera == here.camera and not one.identity]
        # A new track may be drawn over a proposed one, which is then no rival.
        neighbours = [one for one in neighbours if one is not replaces and (replaces or one.place.video != here.video)]
        neighbours.sort(key=lambda one: abs(_moment(one) - _moment(sighting)))
        return self._suggest([sighting, *neighbours[:100]], replaces)[0]

    def forecast(self, place: Place, more: Iterable[Anchor] = ()) -> Forecast | None:
        """When the runners pass this camera. None if its kilometre is not known."""
        if place.km is None or not self._runners:
            return None
        own = {anchor.runner: anchor for anchor in (*more, *self._anchors) if anchor.camera == place.camera}
        return self._timeline.forecast(place.km, list(own.values()), self._guns)

    def _certain_column(self, sighting: Sighting) -> int | None:
        """The identity's column, where a person or the bib alone settles it."""
        if sighting.identity:
            return self._columns[sighting.identity]
        ratios, _ = self._bibs.likelihood_ratios(sighting.votes) if self._bibs else ({}, 1)
        best = max(ratios, key=ratios.__getitem__, default=None)
        rest = sum(ratios.values()) + len(self._runners)
        return best if best is not None and ratios[best] > 2 * (rest - ratios[best]) else None

    def _anchors_of(self, named: Iterable[tuple[Sighting, int | None]]) -> Iterator[Anchor]:
        for sighting, column in named:
            place = sighting.place
            if column is not None and column < len(self._runners) and place.km is not None and place.passed is not None:
                yield Anchor(column, place.camera, place.km, place.passed)

    def _suggest(self, batch: Sequence[Sighting], replaced: Sighting | None = None) -> list[Suggestion]:
        if not self.identities:
            return [Suggestion(())] * len(batch)
        shape = (len(batch), len(self.identities))
        similarity, evidence = np.full(shape, np.nan, dtype=np.float32), np.zeros(shape, dtype=np.float32)
        if self._gallery:
            similarity[:, self._gallery_columns] = scores = self._gallery.scores(
                [sighting.view() for sighting in batch]
            )
            evidence[:, self._gallery_columns] = self._gallery.evidence(scores)
        # Where tracks outnumber the people who are known, most of them are nobody known.
        unknown = max(
            MATCHER.stranger_odds * self._priors.sum(), len(batch) - len(self.identities), MATCHER.least_strangers
        )
        bibs, strangers = np.zeros_like(evidence), np.full(len(batch), unknown, dtype=np.float32)
        for row, sighting in enumerate(batch):
            if self._bibs and sighting.votes:
                ratios, unlisted = self._bibs.likelihood_ratios(sighting.votes)
                bibs[row, list(ratios)] = np.log(list(ratios.values()))
                strangers[row] *= unlisted
        places = [sighting.place for sighting in batch]
        odds = np.exp(evidence + bibs) * self._priors * self._feasible(batch, replaced) / strangers[:, None]
        rivals = clashes(places, places, bool(self._runners)) & ~np.eye(len(batch), dtype=bool)

        runners, timing = len(self._runners), np.zeros_like(evidence)
        passed = np.array([place.passed for place in places], dtype=float)
        expected = np.full(shape[1], np.nan)
        probabilities = _marginals(odds, rivals)
        for _ in range(2):  # Those who are recognised correct the timeline, which then recognises more.
            likely = zip(batch, probabilities.argmax(axis=1).tolist(), probabilities.max(axis=1), strict=True)
            more = self._anchors_of((sighting, column) for sighting, column, chance in likely if chance > 0.9)
            if forecast := self.forecast(places[0], more):
                expected[:runners], timing[:, :runners] = forecast.passes, forecast.evidence(passed)
                probabilities = _marginals(odds * np.exp(timing), rivals)

        suggestions = []
        shown = probabilities * (~np.isnan(similarity) | (bibs > 0) | (timing > 0))
        for row, sighting in enumerate(batch):
            top = np.argpartition(-shown[row], min(MATCHER.candidates, shape[1] - 1))[: MATCHER.candidates]
            best = top[np.argsort(-shown[row, top], kind="stable")][: np.count_nonzero(shown[row, top])]
            read = max(sighting.votes, key=sighting.votes.__getitem__, default=None)
            facts = best, shown[row, best], similarity[row, best], bibs[row, best], passed[row] - expected[best]
            candidates = tuple(
                Candidate(
                    self.identities[column], chance, _unless_nan(score), read if bib > 1 else None, _unless_nan(late)
                )
                for column, chance, score, bib, late in zip(*(each.tolist() for each in facts), strict=True)
            )
            # Time alone never settles it: a spectator stands there at the same moment.
            is_sure = (
                candidates and shown[row, best[0]] >= MATCHER.sure and evidence[row, best[0]] + bibs[row, best[0]] > 1
            )
            is_sure = is_sure and (self._calibrated or self._certain_column(sighting) == best[0])
            suggestions.append(Suggestion(candidates, candidates[0].identity if is_sure else None))
        return suggestions

    def _feasible(self, batch: Sequence[Sighting], replaced: Sighting | None) -> np.ndarray:
        """(batch, identities) False where the identity is known to be somewhere else."""
        feasible = np.ones((len(batch), len(self.identities)), dtype=bool)
        places = [sighting.place for sighting in batch]
        for is_runner in (True, False):
            claims = [
                (column, one.place)
                for column, sightings in self._claims.items()
                for one in sightings
                if (column < len(self._runners)) == is_runner and not (one is replaced and one.identity)
            ]
            if claims:
                rows, which = np.nonzero(clashes(places, [place for _, place in claims], is_runner))
                feasible[rows, np.array([column for column, _ in claims])[which]] = False
        return feasible


def _moment(sighting: Sighting) -> float:
    return sighting.place.passed or sighting.place.video * 1e5 + sighting.place.spans[0][0]


def _unless_nan(value: float) -> float | None:
    return None if math.isnan(value) else value


def _marginals(odds: Floats, rivals: np.ndarray) -> Floats:
    """(tracks, identities) posteriors, from odds against a stranger. (tracks, tracks) `rivals` share no identity.

    Loopy belief propagation, as in Williams and Lau's data association: each track bids for identities, and what its
    rivals bid makes an identity less free.
    """
    totals = 1 + odds.sum(axis=1, keepdims=True)
    is_contested = (odds > 0.01 * totals).any(axis=0)
    if not (rivals.any() and is_contested.any()):
        return odds / totals
    rest, wanted = 1 + odds @ ~is_contested, odds.compress(is_contested, axis=1)
    share, opponents, rows = np.ones_like(wanted), rivals.astype(odds.dtype), np.arange(len(odds))
    for _ in range(12):
        # Each bid is against the track's other options. Taking the largest off their sum would leave only rounding.
        open_odds = wanted * share
        largest = rows, open_odds.argmax(axis=1)
        peaks, open_odds[largest] = open_odds[largest], 0
        without = rest + open_odds.sum(axis=1)
        others = (without + peaks)[:, None] - open_odds
        others[largest] = without
        share = np.sqrt(share / (1 + opponents @ (wanted / others)))  # Damped, so that it does not oscillate.
    freed = odds.copy()
    freed[:, is_contested] = wanted * share
    freed /= 1 + freed.sum(axis=1, keepdims=True)
    return freed
