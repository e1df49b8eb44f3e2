"""Views from pretrained models or the user's vectors. See docs/reference/learned-views.md."""

import os

# Both libraries read these when they are imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
