"""Networks, losses, checkpoints and runtimes. Nothing here knows about files of surveys."""

import os

# ONNX Runtime reads this once, on import, and otherwise calls home a few seconds later.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
