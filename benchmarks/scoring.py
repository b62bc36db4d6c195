"""Scoring MOT results with TrackEval."""

from configparser import ConfigParser
from typing import NamedTuple

from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR, HOTA


class Score(NamedTuple):
    hota: float
    switches: int
    recall: float
    precision: float


def score(sequence, results):
    """The score of `results`/NAME.txt against the folder `sequence`, which has gt/gt.txt and seqinfo.ini."""
    info = ConfigParser()
    info.read(sequence / "seqinfo.ini")
    dataset = MotChallenge2DBox(
        {
            "GT_FOLDER": str(sequence.parent),
            "TRACKERS_FOLDER": str(results.parent),
            "TRACKERS_TO_EVAL": [results.name],
            "TRACKER_SUB_FOLDER": "",
            "BENCHMARK": "MOT17" if sequence.name.startswith(("MOT16", "MOT17")) else "MOT15",
            "SEQ_INFO": {sequence.name: info.getint("Sequence", "seqLength")},
            "SKIP_SPLIT_FOL": True,
            "PRINT_CONFIG": False,
        }
    )
    data = dataset.get_preprocessed_seq_data(dataset.get_raw_seq_data(results.name, sequence.name), "pedestrian")
    hota, clear = HOTA().eval_sequence(data), CLEAR({"PRINT_CONFIG": False}).eval_sequence(data)
    return Score(100 * hota["HOTA"].mean(), int(clear["IDSW"]), 100 * clear["CLR_Re"], 100 * clear["CLR_Pr"])
