"""A real Label Studio for tests, and its API."""

from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import requests

from ml_backend.setup.local_studio import find_program


def installed_studio():
    """The package behind the program that the tests start."""
    folders = find_program().resolve().parents[1].glob("lib/*/site-packages")
    return next(distributions(name="label-studio", path=list(map(str, folders))))


@dataclass(frozen=True)
class Studio:
    url: str
    email: str
    password: str
    token: str
    """A legacy token."""
    media: Path
    """The root of /data/local-files/. A project also needs a local storage for a folder below it."""

    @property
    def environment(self):
        return {"LABEL_STUDIO_URL": self.url, "LABEL_STUDIO_API_KEY": self.token}

    def api(self, method, path, **options):
        headers = {"Authorization": f"Token {self.token}"}
        response = requests.request(method, self.url + path, headers=headers, timeout=120, **options)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text[:500]}"
        return response.json() if response.content else None

    def new_project(self, config, title="test"):
        return self.api("POST", "/api/projects", json={"title": title, "label_config": config})["id"]

    def upload(self, project, path, **data):
        """Import a file as the web page does, add `data` to its task, and return the task's id."""
        with path.open("rb") as file:
            added = self.api("POST", f"/api/projects/{project}/import?return_task_ids=true", files={"file": file})
        (task,) = added["task_ids"]
        if data:
            stored = next(each for each in self.tasks(project) if each["id"] == task)
            self.api("PATCH", f"/api/tasks/{task}", json={"data": stored["data"] | data})
        return task

    def tasks(self, project):
        """With annotations and predictions. Unlike getting one task, this does not call the backend."""
        tasks = self.api("GET", "/api/tasks", params={"project": project, "fields": "all", "page_size": 1000})["tasks"]
        return sorted(tasks, key=lambda task: task["id"])
