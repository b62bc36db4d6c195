"""What people and Pacer have stored in a project."""

DRAWN = [{"id": "mine", "from_name": "box", "to_name": "video", "type": "videorectangle", "value": {"sequence": []}}]


def counts(studio, project):
    return [len(task["predictions"]) for task in studio.tasks(project)]


def peoples_work(studio, project):
    saved = (each for task in studio.tasks(project) for each in task["annotations"] + task["drafts"])
    return [(each["id"], each["result"], each["updated_at"]) for each in saved]


def add_peoples_work(studio, project, video):
    """Two more tasks: a submitted one and a draft."""
    for kind in ("annotations", "drafts"):
        studio.api("POST", f"/api/tasks/{studio.upload(project, video)}/{kind}", json={"result": DRAWN})
