"""Small Label Studio and MOT files, and what comes of them."""

import json
from pathlib import Path

import numpy as np


def key(frame, x=10, enabled=True, **other):
    return {"frame": frame, "enabled": enabled, "x": x, "y": 20, "width": 10, "height": 30, "rotation": 0} | other


def region(region_id, *keys, label="Person", who=None, rate=25, frames=50, **other):
    """As the editor saves it: each per-region result repeats the sequence."""
    sequence = [{"time": each["frame"] / rate} | each for each in keys]
    value = {"framesCount": frames, "duration": frames / rate, "sequence": sequence}
    shared = {"id": region_id, "to_name": "video"}
    labels = {"labels": [label]} if label else {}
    results = [shared | {"from_name": "box", "type": "videorectangle", "value": value | labels} | other]
    if who:
        results.append(shared | {"from_name": "who", "type": "textarea", "value": value | {"text": [who]}})
    return results


def still(region_id, first=1, last=2, x=10, **options):
    return region(region_id, key(first, x), key(last, x, enabled=False), **options)


def work(*regions, **other):
    return {"result": [result for results in regions for result in results]} | other


def task(*regions, video="/data/upload/1/0a1b2c3d-clip.mp4", **other):
    return {"data": {"video": video}, "annotations": [work(*regions)]} | other


def save(*tasks):
    Path("tasks.json").write_text(json.dumps(tasks))


def load():
    return json.loads(Path("tasks.json").read_text())


def boxes_of(one_task):
    return [result for result in one_task["annotations"][0]["result"] if result["type"] == "videorectangle"]


def rows(path="out/clip/gt/gt.txt"):
    """In order of frame and id."""
    table = np.loadtxt(path, delimiter=",", ndmin=2)
    return table[np.lexsort((table[:, 1], table[:, 0]))]


def seqinfo(folder="out/clip"):
    return dict(line.split("=") for line in Path(folder, "seqinfo.ini").read_text().splitlines()[1:])


def assert_same_rows(written, original, columns):
    """Frames, ids and the columns after the box exactly; every edge and side within half a pixel."""
    assert written[:, :2].tolist() == original[:, :2].tolist()
    off = written[:, 2:6] - original[:, 2:6]
    assert np.abs(np.hstack([off, off[:, :2] + off[:, 2:]])).max() <= 0.5
    np.testing.assert_allclose(written[:, 6:columns], original[:, 6:columns], rtol=0, atol=1e-6)


def trackeval_hota(truth, results, benchmark="MOT17"):
    """Each sequence's HOTA, with both folders loaded by TrackEval's own reader."""
    import trackeval

    results = Path(results).absolute()
    folders = {"GT_FOLDER": str(truth), "TRACKERS_FOLDER": str(results.parent), "TRACKERS_TO_EVAL": [results.name]}
    layout = {"SEQMAP_FILE": f"{truth}/seqmap.txt", "SKIP_SPLIT_FOL": True, "TRACKER_SUB_FOLDER": ""}
    data = trackeval.datasets.MotChallenge2DBox(folders | layout | {"BENCHMARK": benchmark, "PRINT_CONFIG": False})
    raw = {name: data.get_raw_seq_data(results.name, name) for name in data.seq_list}
    prepared = {name: data.get_preprocessed_seq_data(each, "pedestrian") for name, each in raw.items()}
    return {name: trackeval.metrics.HOTA().eval_sequence(each)["HOTA"].mean() for name, each in prepared.items()}


def span(region_id, label, first, last, who=None, **other):
    place, shared = {"ranges": [{"start": first, "end": last}]}, {"id": region_id, "to_name": "video"}
    labelled = {"from_name": "span", "type": "timelinelabels", "value": place | {"timelinelabels": [label]}}
    named = {"from_name": "who", "type": "textarea", "value": place | {"text": [who]}}
    return [shared | labelled | other, *([shared | named] if who else [])]


def write_matrices(matrices, name="clip"):
    """ViTBAT's files, from rows by the matrix's name."""
    for matrix, table in matrices.items():
        Path(f"{name}_{matrix}.txt").write_text("".join("\t".join(map(str, row)) + "\n" for row in table))


def matrix(name, sequence="out/clip"):
    """Read as a script without NumPy would: three leading lines, tabs, and whole frames and ids."""
    lines = Path(f"{sequence}_{name}.txt").read_text().splitlines()[3:]
    return [[*map(int, cells[:2]), *map(float, cells[2:])] for cells in (line.split("\t") for line in lines)]


def assert_same_matrices(matrices, sequence="out/clip"):
    """In the same order. Whole numbers that are within half a pixel are equal."""
    for name, table in matrices.items():
        np.testing.assert_allclose(matrix(name, sequence), table, rtol=0, atol=0.5, err_msg=name)
