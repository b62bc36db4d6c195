"""What an operator sees of the server: /health and the log."""

import logging
import threading

from ml_backend.runtime.loop import Routine
from tests.command import eventually


def test_a_loop_that_dies_shows_in_health(alone, start, monkeypatch):
    server = start(alone)
    monkeypatch.setattr(threading, "excepthook", lambda _: None)
    monkeypatch.setattr(Routine, "starts", lambda *_: 1 / 0)
    server.backend.annotated(1)
    eventually(lambda: server.call("/health").status_code == 503)
    assert "project loop has died" in server.call("/health").json()["error"]


def test_each_press_prelabel_and_failure_is_one_line_of_the_log(alone, start, clip, caplog):
    caplog.set_level(logging.INFO, "ml_backend")
    server = start(alone)
    clip()
    (prediction,) = server.predict("clip.mp4", fps=30)["results"]
    server.predict("missing.mp4", first_id=2)
    server.predict("clip.mp4", context={"result": prediction["result"]}, fps=30)
    for words in ("task 1 is pre-labelled", "task 2 failed", "task 1, press"):
        assert eventually(lambda words=words: caplog.text.count(words)) == 1
