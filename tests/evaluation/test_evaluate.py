"""Scores that are published, that TrackEval's own reader gives, or that can be worked out by hand."""

import csv
import json
import sys
from pathlib import Path

import numpy as np
import pytest
from defusedxml.ElementTree import parse

from importers.label_studio.choice import Choice
from importers.label_studio.views import named_tasks
from importers.sources import Hints
from ml_backend.exchange import evaluation, reading
from ml_backend.exchange.exporting import export_tasks
from ml_backend.exchange.writers import Export
from ml_backend.runtime.settings import Settings
from ml_backend.wiring import current_names
from tests.formats.samples import key, region, rows, save, span, still, task, trackeval_hota, work
from tracks.errors import PacerError


@pytest.fixture
def evaluate(pacer):
    return lambda options, *more: json.loads(pacer(f"evaluate --json {options}", *more).splitlines()[-1])


def predicted(truth, result):
    """A task whose pre-labels were corrected."""
    save(task(*truth, predictions=[work(*result)]))
    return "tasks.json tasks.json --size 100x100"


def test_tud_campus_gives_the_published_values(evaluate, shared):
    folder = shared / "data/formats/mot/mot15"
    (published,) = csv.DictReader((folder / "expected-metrics.csv").read_text().splitlines())
    found = evaluate("", folder / "TUD-Campus/gt.txt", folder / "TUD-Campus/test.txt")
    for name in ("IDF1", "IDP", "IDR", "Recall", "Precision", "MOTA"):
        assert found[name] == pytest.approx(100 * float(published[name.lower()]), abs=1e-3)
    assert found["MOTP"] == pytest.approx(100 - 100 * float(published["motp"]), abs=1e-3)
    counts = ("targets", "MT", "PT", "ML", "FP", "FN", "IDSW", "Frag")
    assert [found[name] for name in counts] == list(map(int, list(published.values())[6:14]))


def test_mot17s_distractors_are_treated_as_trackevals_own_reader_treats_them(pacer, evaluate, shared):
    pacer("import mot -o tasks.json", shared / "data/formats/mot/mot17")
    pacer("export mot tasks.json -o truth")
    random, table = np.random.default_rng(0), rows("truth/MOT17-09-FRCNN/gt/gt.txt")[::2, :6]
    table[:, 2:] += random.normal(0, 0.08, (len(table), 4)) * table[:, [4, 5, 4, 5]]
    table[:, 1] += table[:, 0] // 200 * 100
    Path("results").mkdir()
    np.savetxt("results/MOT17-09-FRCNN.txt", np.pad(table, ((0, 0), (0, 4)), constant_values=-1), "%g", ",")
    (hota,) = trackeval_hota("truth", "results").values()
    assert evaluate("truth results")["HOTA"] == pytest.approx(100 * hota, abs=1e-3)


def test_the_work_of_correcting_pre_labels(evaluate):
    truth = [still(name, 1, 10, x) for name, x in zip("abcd", (0, 20, 40, 60), strict=True)]
    result = still("a", 1, 10, 0.5), still("b", 1, 10, 25), still("c", 1, 10, 40, label="Car"), still("e", 1, 5, 80)
    found = evaluate(predicted(truth, result))
    assert found["workload"] == {"removed": 5, "added": 10, "adjusted": 10, "labelled": 10, "total": 35}
    scores = [found[name] for name in ("precision_iou80", "recall_iou80", "f1_iou80", "effort_saved", "unidentified")]
    assert scores == pytest.approx([100 * 20 / 35, 50, 100 * 40 / 75, 12.5, 50], abs=1e-3)


def test_single_target_measures_and_their_plots(evaluate):
    Path("groundtruth.txt").write_text("1,1,10,10\n" * 5)
    Path("tracker.txt").write_text("1,1,10,10\n31,1,10,10\n0,0,0,0\n6,1,10,10\n11,1,10,10\n")
    found = evaluate("groundtruth.txt tracker.txt --plots plots.svg")
    assert (found["accuracy"], found["robustness"]) == pytest.approx((100 * (1 + 1 / 3) / 5, 2), abs=1e-3)
    assert [found["success_plot"][step] for step in (0, 6, 7, 19, 20)] == [40, 40, 20, 20, 0]
    assert [found["precision_plot"][pixels] for pixels in (0, 4, 5, 10, 29, 30, 50)] == [20, 20, 40, 60, 60, 80, 80]
    assert "Success: % of true boxes" in parse("plots.svg").getroot().itertext()


def test_two_annotators_are_compared_by_boxes_whatever_their_names(evaluate):
    def person(number, first, second, group, talk_ends):
        tracks = still("a", 1, 20, who=first), still("b", 1, 20, 50, who=second)
        spans = span("w", "Walks", 1, 10, first), span("t", "Talks", 1, talk_ends, group)
        return work(*tracks, *spans, span("m", "Member", 1, 20, f"{first} {second} {group}"), completed_by=number)

    save(task(annotations=[person(1, "P1", "P2", "G1", 20), person(2, "P2", "P1", "G5", 5)]))
    found = evaluate("tasks.json tasks.json --size 100x100 --truth-annotator 1 --annotator 2")
    assert (found["HOTA"], found["behaviour_overlap"], found["behaviours"]) == (100, 50, {"Talks": 25, "Walks": 100})


def test_a_wrong_or_missing_identity_leaves_a_target_unidentified(evaluate):
    def runners(*bibs):
        return [
            [*still(f"r{x}", x=20 * x), {"id": f"r{x}", "from_name": "identity", "value": {"text": [bib]}}]
            for x, bib in enumerate(bibs)
        ]

    found = evaluate(predicted(runners("7", "8", "9", "10"), runners("007", "9", "L1R1", "10")))
    assert (found["unidentified"], found["workload"]["labelled"]) == (50, 4)


def test_ignored_regions_and_excluded_frames_are_not_scored(evaluate):
    ignored = region("i", key(1, 5, width=60, height=60), label="Ignore")
    truth = still("a", 1, 10), ignored, span("e", "Excluded", 6, 12)
    found = evaluate(predicted(truth, [still("a", 1, 5), still("b", 1, 20, 50), still("c", 6, 13, 80)]))
    assert (found["true_boxes"], found["FN"], found["FP"]) == (5, 0, 1)


@pytest.mark.parametrize(("truth", "result"), [([], [still("a")]), ([still("a")], []), ([], [])])
def test_an_empty_side_scores_nothing(evaluate, truth, result):
    assert evaluate(predicted(truth, result))["HOTA"] == 0


@pytest.mark.parametrize("name", ["mot", "vitbat", "visdrone", "otb", "vot"])
def test_each_format_is_told_from_its_files(pacer, evaluate, name):
    save(task(still("a", 1, 9), still("b", 3, 5, 50)))
    pacer(f"export {name} tasks.json -o out --size 100x100")
    assert evaluate("out tasks.json" if name == "mot" else "tasks.json out --size 100x100")["accuracy"] == 100


def test_sources_that_do_not_belong_together_are_refused(pacer):
    save(task(still("a")), task(still("a"), video="other.mp4"))
    pacer("export mot tasks.json -o slow --size 100x100 --fps 5")
    with pytest.raises(PacerError, match="they count other frames"):
        pacer("evaluate tasks.json slow --size 100x100")
    Path("third.txt").write_text("1,1,5,5,5,5")
    with pytest.raises(PacerError, match="no sequence is in both"):
        pacer("evaluate slow third.txt")


def test_a_projects_pre_labels_are_not_scored_against_themselves(pacer, monkeypatch):
    unreviewed = named_tasks([{"data": {"video": "a.mp4"}, "predictions": [work()]}])
    monkeypatch.setattr(reading, "tasks_of_project", lambda *_: reading.Tasks("Street", unreviewed, print, project=3))
    with pytest.raises(PacerError, match="nobody has submitted a task of project 3"):
        pacer("evaluate project:3 project:3")


def test_without_trackeval_the_message_has_the_command(pacer, monkeypatch):
    monkeypatch.setitem(sys.modules, "trackeval.metrics", None)
    Path("gt.txt").write_text("1,1,5,5,5,5")
    with pytest.raises(PacerError, match="pip install --no-deps trackeval"):
        pacer("evaluate gt.txt gt.txt")


def test_a_result_past_the_truths_end_is_named_with_its_line(pacer, evaluate):
    save(task(still("a")))
    pacer("export mot tasks.json -o truth --size 100x100")
    Path("clip.txt").write_text("50,1,5,5,9,9,1,-1,-1,-1\n51,1,5,5,9,9,1,-1,-1,-1\n")
    with pytest.raises(PacerError, match=r"clip\.txt: line 2: frame 51 is past the last, 50"):
        evaluate("truth clip.txt")


def test_exported_results_are_read_beside_their_table_of_identities(pacer, evaluate):
    identity = {"id": "a", "from_name": "identity", "type": "textarea", "value": {"text": ["417"]}}
    save(task(still("a"), [identity]))
    pacer("export mot tasks.json -o results --size 100x100 --results")
    assert Path("results/identities.csv").exists()
    assert evaluate("tasks.json results")["HOTA"] == 100


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("clip.txt", "50,1,5,5,9,9,1,-1,-1,-1\n51,1,5,5,9,9,1,-1,-1,-1\n", r"clip\.txt: line 2: frame 51 is past the"),
        ("groundtruth.txt", "5,5,9,9\n" * 52, r"groundtruth\.txt: frame 52 is past the last, 50"),
    ],
)
def test_a_result_past_the_end_of_a_task_is_refused(evaluate, name, content, message):
    save(task(still("a")))
    Path(name).write_text(content)
    with pytest.raises(PacerError, match=message):
        evaluate(f"tasks.json {name} --size 100x100")


def test_frames_that_the_truths_editor_did_not_offer_are_not_scored(pacer, evaluate):
    longer = still("a", 1, 60, frames=60)
    assert evaluate(predicted([still("a", 1, 50)], [longer]))["FP"] == 0
    pacer("export mot tasks.json -o results --size 100x100 --results")
    Path("results/clip.txt").write_text(Path("results/clip.txt").read_text() + "60,1,5,5,9,9,1,-1,-1,-1\n")
    info = Path("results/clip/seqinfo.ini")
    info.write_text(info.read_text().replace("seqLength=50", "seqLength=60"))
    assert evaluate("tasks.json results")["FP"] == 0


def test_a_truth_of_unknown_length_does_not_forgive_later_boxes(evaluate):
    (box,) = still("a")
    save(task([box | {"value": {"sequence": box["value"]["sequence"]}}]))
    Path("clip.txt").write_text("9,1,5,5,9,9,1,-1,-1,-1\n")
    assert evaluate("tasks.json clip.txt --size 100x100")["FP"] == 1


def test_annotations_in_memory_are_scored_and_exported_like_files(pacer, tmp_path):
    save(task(still("a", 1, 9), still("b", 3, 5, 50)))
    pacer("export mot tasks.json -o out --size 100x100")
    settings, hints = Settings(tmp_path), Hints(size_wh=(100, 100))

    def in_memory():
        sources = reading.Origin.of("tasks.json").read(settings, hints, Choice()).sources
        return reading.Origin.of_annotations([source.annotation for source in sources])

    figures, _ = evaluation.evaluate(settings, *(evaluation.Side(in_memory(), Choice()) for _ in range(2)), hints)
    assert (figures["true_boxes"], figures["HOTA"]) == (12, 100)
    export_tasks(settings, in_memory(), Export("mot", Path("again"), hints, Choice()), current_names)
    (first,), (second,) = (Path(folder).rglob("gt.txt") for folder in ("out", "again"))
    assert first.read_text() == second.read_text()
