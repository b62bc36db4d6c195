"""Telling annotators why a video has no pre-labels.

The editor shows no error of a backend, and a prediction that held only a message would pass for the task's pre-labels.
The Data Manager has a column for every key of the tasks' data, so the cause goes there.
"""

from contextlib import suppress

from ml_backend.prelabel.delivery import Delivery, PrelabelTask
from ml_backend.studio.session import StudioError

NOTICE = "pacer_problem"


def post_notice(delivery: Delivery, order: PrelabelTask, cause: str | None) -> None:
    """Show the cause beside the task or, with None, take it away."""
    if not delivery.has_api or order.data.get(NOTICE) == cause:
        return
    with suppress(StudioError, OSError), delivery.data_lock(order):
        task = delivery.studio.task(order.project, order.task)
        if task and PrelabelTask.of(order.project, task, order.roles, order.version).key == order.key:
            data = {key: value for key, value in task["data"].items() if key != NOTICE}
            delivery.studio.set_task_data(order.task, data | ({NOTICE: cause} if cause else {}))
