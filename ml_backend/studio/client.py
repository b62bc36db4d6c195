"""The parts of Label Studio's API that Pacer uses. Tasks, projects and backends stay in Label Studio's own JSON."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, urlsplit

from ml_backend.runtime.settings import Settings
from ml_backend.studio.session import Session, StudioError

if TYPE_CHECKING:
    from label_studio_sdk import LabelStudio

Json = dict[str, Any]
T = TypeVar("T")

_BRIEF = "id,data,created_at,annotators"
_QUEUED_SECONDS = 1800
"""How long to wait for an import that Label Studio has left to its workers."""


@dataclass(frozen=True)
class BatchParams:
    """The most that one request carries. Label Studio takes 250 MB, but holds several copies of it in memory."""

    import_tasks: int = 500
    import_bytes: int = 20_000_000
    upload_files: int = 50
    upload_bytes: int = 2**24


class Studio:
    """Thread-safe. Every fault is a `StudioError`. Projects, backends, webhooks and storages are set up through
    label-studio-sdk; reading, paging and the server's routine writes do without it."""

    def __init__(self, settings: Settings, session: Session | None = None, batching: BatchParams | None = None) -> None:
        self.session, self.batching = session or Session(settings), batching or BatchParams()
        self._call = self.session.json

    @cached_property
    def _sdk(self) -> "LabelStudio":
        from ml_backend.studio.sdk import sdk_client

        return sdk_client(self.session)

    def project(self, project: int, **query: str) -> Json:
        try:
            return self._call("GET", f"/api/projects/{project}/", params=query)
        except StudioError as error:
            if error.status == 404:
                raise StudioError(f"Label Studio at {self.session.url} has no project {project}", 404) from None
            raise

    def brief(self, project: int) -> Json:
        """Its `id`, `created_at` and `label_config`. Label Studio counts no tasks for these."""
        return self.project(project, include="id,created_at,label_config")

    def projects(self) -> Iterator[Json]:
        """Newest first, each with `id`, `title`, `label_config` and `is_draft`."""
        for page in count(1):
            query = {"page": page, "page_size": 30, "ordering": "-id", "include": "id,title,label_config,is_draft"}
            answer = self._call("GET", "/api/projects/", params=query)
            yield from answer["results"]
            if not answer["next"]:
                return

    def create_project(self, title: str, config: str) -> Json:
        return self._sdk.projects.create(title=title, label_config=config).dict()

    def update_project(self, project: int, **fields: Any) -> Json:
        return self._call("PATCH", f"/api/projects/{project}/", json=fields)

    def delete_project(self, project: int) -> None:
        self._sdk.projects.delete(project)

    def project_page(self, project: int) -> str:
        return f"{self.session.url}/projects/{project}/data"

    def tasks(
        self, project: int, *filters: Json, full: bool = True, include: str = "", size: int = 0
    ) -> Iterator[Json]:
        """By rising id, a page of `size` at a time, with media addresses as they are stored.

        Full tasks have `annotations` and `predictions`; the others only their data and `annotators`, or the fields
        that `include` lists.
        """
        full = full and not include
        size, last = size or (20 if full else 500), 0
        while True:
            # Paging by id skips nothing when tasks go, or stop matching, between two pages.
            fields = {"fields": "all"} if full else {"include": include or _BRIEF}
            answer = self._page(project, [*filters, where("id", "greater", last)], "tasks:id", size, fields)
            yield from (page := answer["tasks"])
            # A short page need not be the last: TASK_API_PAGE_SIZE_MAX cuts pages without a word.
            if not 0 < len(page) < answer["total"]:
                return
            last = page[-1]["id"]

    def last_submitted(self, project: int, most: int, include: str) -> list[Json]:
        """The fields that `include` lists, of the submitted or skipped tasks that changed last."""
        return self._page(project, [ANNOTATED], "-tasks:updated_at", most, {"include": include})["tasks"]

    def census(self, project: int) -> tuple[int, list[Json]]:
        """The number of tasks, and the newest one. It changes whenever a task is added, even under a used id."""
        answer = self._page(project, [], "-tasks:id", 1, {"include": "id,created_at"})
        return answer["total"], answer["tasks"]

    def _page(self, project: int, filters: Sequence[Json], ordering: str, size: int, fields: Json) -> Json:
        query = json.dumps({"filters": {"conjunction": "and", "items": filters}, "ordering": [ordering]})
        # Fetching one task counts as opening it, and a plain list may too: both then call the backend.
        params = {"project": project, "page_size": size, "query": query, "review": 1, "resolve_uri": 0}
        return self._call("GET", "/api/tasks/", params=params | fields)

    def task(self, project: int, task: int, *filters: Json, full: bool = False) -> Json | None:
        """None if it is gone, or fails a filter."""
        return next(self.tasks(project, where("id", "equal", task), *filters, full=full), None)

    def drafts(self, task: int) -> list[Json]:
        """Of all users."""
        return self._call("GET", f"/api/tasks/{task}/drafts")

    def set_task_data(self, task: int, data: Json) -> None:
        self._call("PATCH", f"/api/tasks/{task}/", json={"data": data}, once=True)

    def delete_tasks(self, project: int, tasks: Sequence[int]) -> None:
        for start in range(0, len(tasks), 500):
            chosen = {"selectedItems": {"all": False, "included": tasks[start : start + 500]}}
            self._call("POST", "/api/dm/actions/", params={"id": "delete_tasks", "project": project}, json=chosen)

    def import_tasks(self, project: int, tasks: Iterable[Json]) -> list[int]:
        """Add tasks, each with `data` and perhaps `annotations` and `predictions`. Returns their ids."""
        ids: list[int] = []
        for batch in batches(map(json.dumps, tasks), len, self.batching.import_tasks, self.batching.import_bytes):
            ids += self._import(
                project,
                params={"return_task_ids": "true"},
                content=f"[{','.join(batch)}]",
                headers={"Content-Type": "application/json"},
            )["task_ids"]
        return ids

    def upload(self, project: int, files: Sequence[tuple[str, IO[bytes]]]) -> list[str]:
        """Stream up to 100 named files to Label Studio, making no task. Returns their addresses for tasks' data."""
        parts = {f"file{number}": file for number, file in enumerate(files)}
        ids = self._import(project, params={"commit_to_project": "false"}, files=parts)["file_upload_ids"]
        listed = self._call("GET", f"/api/projects/{project}/file-uploads", params={"ids": json.dumps(ids)})
        stored = {each["id"]: each["file"][each["file"].index("upload/") :] for each in listed}
        return [f"{self.sub_path}/data/{quote(stored[number])}" for number in ids]

    def _import(self, project: int, **request: Any) -> Json:
        """What an import made. Editions other than Community answer only with the number of a queued job."""
        route, deadline = f"/api/projects/{project}/import", time.monotonic() + _QUEUED_SECONDS
        if "import" not in (made := self._call("POST", route, **request)):
            return made
        while (job := self._call("GET", f"{route}s/{made['import']}/"))["status"] != "completed":
            if job["status"] == "failed":
                raise StudioError(f"Label Studio's import failed: {' '.join(str(job['error']).split())[:400]}")
            if time.monotonic() > deadline:
                raise StudioError("Label Studio has not finished the import: check that its workers run")
            time.sleep(0.5)
        return job

    @cached_property
    def sub_path(self) -> str:
        """Under which browsers find Label Studio, as its own links show. Pacer may reach it without, behind a proxy."""
        return urlsplit(self._call("GET", "/api/dm/")["views"]).path.removesuffix("/api/dm/views/")

    def add_annotation(self, task: int, annotation: Json) -> Json:
        return self._call("POST", f"/api/tasks/{task}/annotations/", json=annotation)

    def predictions(self, task: int) -> list[Json]:
        """Oldest first; none if the task is gone."""
        try:
            return sorted(self._call("GET", "/api/predictions/", params={"task": task}), key=lambda each: each["id"])
        except StudioError as error:
            if error.status == 400:
                return []
            raise

    def add_prediction(self, task: int, prediction: Json) -> Json:
        return self._call("POST", "/api/predictions/", json={**prediction, "task": task})

    def update_prediction(self, prediction: Json, results: Sequence[Json], once: bool = False) -> None:
        """Its version and score are written too, so that results never stand under a version that came meanwhile."""
        fields = {"result": results, "score": prediction["score"], "model_version": prediction["model_version"]}
        # Where Label Studio validates predictions, it finds the label config only through the task that is sent.
        fields["task"] = prediction["task"]
        self._call("PATCH", f"/api/predictions/{prediction['id']}/", json=fields, once=once)

    def rename_prediction(self, prediction: int, version: str) -> None:
        self._call("PATCH", f"/api/predictions/{prediction}/", json={"model_version": version})

    def delete_prediction(self, prediction: int) -> None:
        self._call("DELETE", f"/api/predictions/{prediction}/")

    def tabs(self, project: int) -> list[Json]:
        """The Data Manager's views, each as `add_tab` takes it."""
        return [view["data"] for view in self._call("GET", "/api/dm/views/", params={"project": project})]

    def add_tab(self, project: int, view: Json) -> None:
        self._call("POST", "/api/dm/views/", json={"project": project, "data": view})

    def webhook(self, project: int, backend: str) -> Json | None:
        """The project's webhook to the backend at this address."""
        hooks = self._call("GET", "/api/webhooks/", params={"project": project})
        return next((hook for hook in hooks if hook["url"] == _webhook_url(backend)), None)

    def set_webhook(self, project: int, backend: str, former: str | None = None) -> None:
        """Label Studio makes a backend's webhook once, and does not move it when the backend leaves `former`."""
        fields: Json = {"is_active": True, "send_payload": True, "send_for_all_actions": True}
        if hook := self.webhook(project, backend) or (former and self.webhook(project, former)):
            self._sdk.webhooks.update(hook["id"], url=_webhook_url(backend), **fields)
        else:
            self._sdk.webhooks.create(project=project, url=_webhook_url(backend), **fields)

    def backends(self, project: int) -> list[Json]:
        """Label Studio first calls /health and /setup on each, so their `state` is fresh. It asks only the first."""
        return sorted(self._call("GET", "/api/ml/", params={"project": project}), key=lambda backend: backend["id"])

    def add_backend(self, project: int, **fields: Any) -> None:
        self._sdk.ml.create(project=project, **fields)

    def update_backend(self, backend: Json, **fields: Any) -> None:
        self._sdk.ml.update(backend["id"], **{"project": backend["project"], "url": backend["url"]} | fields)

    def storage_folders(self, project: int) -> list[Path]:
        """Of the project's Local Storages."""
        listed = self._call("GET", "/api/storages/localfiles/", params={"project": project})
        return [Path(storage["path"]) for storage in listed if storage["path"]]

    def add_storage(self, project: int, folder: Path) -> int:
        """A Local Storage that is never synchronised, so it only serves files. Returns its id."""
        local = self._sdk.import_storage.local
        return local.create(project=project, path=str(folder), title="Pacer", use_blob_urls=True).id

    def delete_storage(self, storage: int) -> None:
        self._sdk.import_storage.local.delete(storage)


def _webhook_url(backend: str) -> str:
    return f"{backend.rstrip('/')}/webhook"


def batches(items: Iterable[T], size_of: Callable[[T], int], most_items: int, most_size: int) -> Iterator[list[T]]:
    """In order. An item that is too large by itself makes a batch alone."""
    batch: list[T] = []
    size = 0
    for item in items:
        if batch and (size + size_of(item) > most_size or len(batch) == most_items):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += size_of(item)
    if batch:
        yield batch


def where(field: str, operator: str, value: Any, kind: str = "Number") -> Json:
    """A Data Manager filter. Let none rest on a task's counters (`total_annotations`, `is_labeled` and the like):
    Label Studio stops keeping them for all projects while it deletes any one, and never makes up for it. In a listing,
    `annotators` is read from the annotations themselves."""
    return {"filter": f"filter:tasks:{field}", "operator": operator, "type": kind, "value": value}


ANNOTATED = where("annotations_ids", "empty", False)
"""Submitted or skipped."""
UNANNOTATED = where("annotations_ids", "empty", True)
UNTOUCHED = (UNANNOTATED, where("draft_exists", "equal", False, "Boolean"))
UNPREDICTED = where("predictions_model_versions", "empty", True, "List")
