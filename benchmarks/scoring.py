"""Scoring MOT results as `pacer evaluate` does."""

from typing import NamedTuple

from importers.mot import reader as mot
from importers.sources import Hints
from ml_backend.exchange import evaluation


class Score(NamedTuple):
    hota: float
    switches: int
    recall: float
    precision: float


def score(sequence, results):
    """The score of `results`/NAME.txt against the folder `sequence`, which has gt/gt.txt and seqinfo.ini."""
    files = sequence / "gt/gt.txt", results / f"{sequence.name}.txt"
    truth, result = (mot.read(file, Hints(numbers_only=True)).sources[0].annotation for file in files)
    found = evaluation.figures([evaluation.score(truth, result)])
    return Score(found["HOTA"], found["IDSW"], found["Recall"], found["Precision"])
