"""Neural networks. The only floor that imports torch, and it does so late: converted models run without it."""

import os

# The libraries read these when first imported. They turn off telemetry and self-installation.
os.environ.update(
    HF_HUB_DISABLE_TELEMETRY="1",
    NNCF_CI="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    YOLO_AUTOINSTALL="false",
    YOLO_OFFLINE="true",
    YOLO_VERBOSE="false",
)
