"""One Ray node on loopback, until it is killed: ray_node.py FOLDER PORT CPUS [head]

`ray start` is not used: even with no dashboard and no usage statistics, its head asks the clouds' metadata addresses
which cloud it is on.
"""

import signal
import sys
from pathlib import Path

from ray._private.node import Node
from ray._private.parameter import RayParams

folder, port, cpus, *head = sys.argv[1:]
Node.start_api_server = lambda *_, **__: None
own = (
    {
        "gcs_server_port": int(port),
        "no_monitor": True,
        # By default a dead node is missed for half a minute.
        "_system_config": {"health_check_period_ms": 1000, "health_check_failure_threshold": 3},
    }
    if head
    else {"gcs_address": f"127.0.0.1:{port}"}
)
parameters = RayParams(
    node_ip_address="127.0.0.1",
    num_cpus=int(cpus),
    num_gpus=0,
    object_store_memory=100 * 2**20,
    include_dashboard=False,
    include_log_monitor=False,
    dashboard_agent_listen_port=0,
    min_worker_port=0,
    max_worker_port=0,
    temp_dir=folder,
    **own,
)
node = Node(parameters, head=bool(head))
Path("ready").touch()
signal.pause()
