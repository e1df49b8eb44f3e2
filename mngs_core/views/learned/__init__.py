"""Views from pretrained models, and from vectors that the user brings. See docs/learned.md."""

import os

# Both libraries read these when they are imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
