"""Every command and endpoint, on a small input and on one ten times as large: wall and CPU seconds.

    python -m benchmarks.commands DATA [WORD...]     # only the rows whose title has one of the words

A command's time includes its start. An endpoint's is for one request, the mean of several, with the server's CPU time.
Models are converted beforehand, and videos are new to every cache. Label Studio's own CPU time is not counted. It is
taken from the environment if LABEL_STUDIO_API_KEY holds a legacy token; otherwise a private one is started.

`train` and `adapt` take minutes, and have benchmarks.training and benchmarks.adaptation. `demo` builds a database of
its own, so it runs only when named. The rest takes about four minutes on two cores.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

import psutil
import requests
import typer

from benchmarks.assistance import empty_home, other_tracks, serving, settle
from benchmarks.assistance_annotator import Annotator, Sequence, Target
from benchmarks.commands_inputs import TITLE, Inputs, pacer
from benchmarks.load import label_studio
from label_configs.editing import choose_config
from label_configs.roles import shipped_config
from ml_backend.cli import app
from ml_backend.runtime.settings import Settings
from ml_backend.setup.processes import free_port
from ml_backend.studio.client import Studio
from tests.command import PACER, eventually

SIZED = "--size 1920x1080 --fps 30"
COMMANDS = (
    # Title, the small input, and the command line. @name is that property of Inputs.
    ("--help", "", "--help"),
    ("track", "3 s of video", "track @video -o tracked"),
    ("import", "10,000 boxes in 100 tracks", f"import mot @truth -o imported.json {SIZED}"),
    ("import, detections", "10,000 one-box tracks", f"import mot @detections -o imported.json {SIZED}"),
    ("export", "10,000 boxes in 100 tracks", "export mot @tasks -o mot"),
    ("export, detections", "10,000 one-box tracks", "export mot @detection_tasks -o mot"),
    ("export, pictures", "3 s of video", "export yolo @tracked --predictions -o yolo"),
    ("evaluate", "10,000 boxes in 100 tracks", "evaluate @truth @tasks"),
    ("report", "10,000 boxes in 100 tracks", "report @tasks -o report.html"),
    ("render", "3 s of video", "render @tracked -o rendered.mp4"),
    ("search", "50 crops", "search @gallery/0 --gallery @gallery"),
    ("bibs", "1 photo", "bibs @photos"),
    ("timeline", "1,000 runners", "timeline @results --km 27"),
    ("score", "2 clips", "score @clips --by-video -o scored.csv"),
    ("sample", "1,000 rows", "sample @scores"),
    ("models", "10 versions", "models @learnt"),
    ("rollback", "10 versions", "rollback @learnt"),
    ("create", "2 clips", f"create {TITLE} @clips"),
    ("prelabel", "2 tasks", "prelabel @project"),
    ("import --project", "300 boxes, 3 s of video", "import mot @clip_truth --video @video --project @other_project"),
    ("export --project", "2 tasks", "export mot --project @worked --predictions -o project"),
    ("filter", "2 tasks", "filter @worked"),
    ("identify", "2 tasks", "identify @worked"),
    ("roster", "2 tasks, 1,000 runners", "roster @worked @results --no-bibs"),
    ("cameras", "the same", "cameras @worked"),
    ("share", "the same", "share @other_project --from @worked"),
    ("review", "the same", "review @worked --all"),
    ("appearances", "the same", "appearances @worked runner1"),
    ("dashboard", "the same", "dashboard @worked"),
    ("forget", "the same", "forget @worked runner0"),
)
BESIDE_SERVER = (("connect", "2 tasks", "connect @worked"), ("doctor", "2 tasks", "doctor @worked"))
ELSEWHERE = {"train", "adapt"}
REPEATS = 20


def clocks(process=None):
    """Wall seconds, and the CPU seconds of a running process or else of the children that have ended."""
    return time.perf_counter(), sum(process.cpu_times()[:2] if process else os.times()[2:4])


def since(start, process=None, repeats=1):
    return [(now - then) / repeats for now, then in zip(clocks(process), start, strict=True)]


def command(line, inputs, server=None):
    arguments = []
    for word in line.split():
        name, slash, rest = word[1:].partition("/")
        value = getattr(inputs, name) if word[0] == "@" else word
        arguments += value if isinstance(value, list) else [f"{value}{slash}{rest}"]
    if arguments[0] == "create":
        assert inputs.studio
    environment, start = os.environ | ({"PACER_URL": server().url} if server else {}), clocks()
    done = subprocess.run([*PACER, *map(str, arguments)], cwd=inputs.folder, env=environment, capture_output=True)
    assert not done.returncode, (done.stdout + done.stderr).decode()[-2000:]
    return since(start)


def demo(inputs):
    """Until it prints the address. Only the first start builds the database."""
    log, line = inputs.folder / "demo.log", [*PACER, "demo", inputs.video, "--port", "0", "--backend-port", "0"]
    start = clocks()
    with log.open("w") as output, subprocess.Popen(line, stdout=output, stderr=output) as process:
        eventually(lambda: "Password" in log.read_text() or process.poll() is not None)
        wall = since(start)[0]
        process.terminate()
    assert not process.returncode, log.read_text()
    return wall, since(start)[1]


def serve(inputs):
    """Until the models are loaded."""
    start = time.perf_counter()
    with serving() as server:
        return time.perf_counter() - start, clocks(psutil.Process(server.process.pid))[1]


def ask(server, path, body=None, repeats=REPEATS, callers=1):
    process, data = psutil.Process(server.process.pid), body and json.dumps(body)
    headers = {"Content-Type": "application/json"}

    def call(_):
        for _ in range(repeats):
            reply = requests.request("POST" if body else "GET", server.url + path, data=data, headers=headers)
            assert reply.ok and "errors" not in reply.json(), reply.text

    start = clocks(process)
    with ThreadPoolExecutor(callers) as pool:
        list(pool.map(call, range(callers)))
    wall, cpu = since(start, process, repeats)
    return wall, cpu / callers


def health(inputs, server):
    return ask(server(), "/health", callers=inputs.scale)


def status(inputs, server):
    return ask(server(), f"/status?project={inputs.worked}")


def setup(inputs, server):
    config = choose_config("video", ["Person", *(f"Label{number}" for number in range(100 * inputs.scale - 1))], ())
    return ask(server(), "/setup", {"project": f"{inputs.other_project}.1", "schema": config})


def webhook(inputs, server):
    tasks = [{"id": number, "data": {"video": f"/data/upload/1/{number}.mp4"}} for number in range(300 * inputs.scale)]
    return ask(server(), "/webhook", {"action": "TASKS_CREATED", "project": {"id": inputs.worked}, "tasks": tasks})


def _predict(inputs, server, files):
    project = inputs.new_project(files)
    body = {"project": f"{project}.1", "label_config": shipped_config("video"), "tasks": inputs.studio.tasks(project)}
    return ask(server(), "/predict", body, repeats=1)


def predict_open(inputs, server):
    return _predict(inputs, server, [inputs.video])


def predict_batch(inputs, server):
    return _predict(inputs, server, inputs.clips)


def predict_press(inputs, server):
    """Each press follows a correction of the worst frame."""
    crowd = inputs.crowd
    longest = max(crowd.targets, key=lambda target: len(target.xyxy))
    target = Target(longest.first, longest.xyxy[: 30 * inputs.scale])
    annotator = Annotator(server().url, Sequence(crowd.path, crowd.video, [target]), target)
    others = other_tracks(crowd, crowd)
    kept = list(dict.fromkeys(result["id"] for result in others))[: 5 * inputs.scale]
    annotator.desk.results = [result for result in others if result["id"] in kept]
    annotator.desk.task["predictions"] = [{"result": list(annotator.desk.results)}]
    annotator.draw([0, len(target.xyxy) - 1], target.xyxy[[0, -1]])
    overlaps = annotator.press()
    settle(Settings.from_environment().home)
    process, wall = psutil.Process(server().process.pid), 0
    start = clocks(process)
    for _ in range(10):
        annotator.correct(int(overlaps.argmin()))
        overlaps = annotator.press()
        wall += annotator.desk.seconds
    return wall / 10, since(start, process, 10)[1]


def rows(server):
    """Those that leave the server busy come last."""
    yield from ((title, small, partial(command, line)) for title, small, line in COMMANDS)
    yield "demo", "3 s of video, first start; then a second start", demo
    yield "serve", "", serve
    for title, small, measure in (
        ("/health", "1 caller", health),
        ("/status", "2 tasks", status),
        ("/predict, press", "30 frames, 5 other tracks", predict_press),
        ("/predict, open", "3 s of video", predict_open),
        ("/setup", "100 labels", setup),
        ("/webhook", "300 tasks", webhook),
        *((title, small, partial(command, line)) for title, small, line in BESIDE_SERVER),
        ("/predict, batch", "2 tasks", predict_batch),
    ):
        yield title, small, partial(measure, server=server)


def run(data, words, work, stack):
    pacer("track", min(data.glob("mot/*/video.mp4"), key=os.path.getsize), "-o", work / "warm.json")
    os.environ.update(PACER_HOME=str(empty_home(work / "home")), PACER_URL=f"127.0.0.1:{free_port()}")

    @cache
    def studio():
        started = label_studio(stack, work)
        os.environ.update(started.environment)
        client = Studio(Settings.from_environment())

        @stack.callback
        def tidy():
            for project in list(client.projects()):
                if TITLE in project["title"]:
                    client.delete_project(project["id"])

        return started

    @cache
    def server():
        settings = {"LOCAL_FILES_DOCUMENT_ROOT": str(data), "PACER_URL": "", "PACER_OPEN_WAIT": "80"}
        return stack.enter_context(serving(**studio().environment, **settings))

    table = list(rows(server))
    timed = {title.split()[0].rstrip(",") for title, _, _ in table}
    assert not (lacking := typer.main.get_command(app).commands.keys() - timed - ELSEWHERE), f"no row for {lacking}"
    scales = [Inputs(data, work, scale, studio) for scale in (1, 10)]
    print("| | Small input | Seconds | CPU | Ten times larger | CPU |\n|---|---|---:|---:|---:|---:|")
    for title, small, measure in table:
        if any(word in title for word in words) if words else title != "demo":
            seconds = [each for inputs in scales[: 1 + bool(small)] for each in measure(inputs)]
            cells = [f"{each:.{3 if each < 0.2 else 1}f}" for each in seconds] + [""] * (4 - len(seconds))
            print(f"| {title} | {small} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("words", nargs="*", metavar="WORD")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work, ExitStack() as stack:
        run(arguments.data.resolve(), arguments.words, Path(work), stack)


if __name__ == "__main__":
    main()
