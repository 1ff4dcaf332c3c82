"""The sentence encoder that A-Mem and MemoryOS run in their own process."""

import os
from pathlib import Path

MODEL = "all-MiniLM-L6-v2"


def prefer_downloaded_model() -> None:
    """Keeps Hugging Face's client off the network if the environment has the model already."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if "HF_HOME" in os.environ and any(Path(os.environ["HF_HOME"]).glob(f"hub/*{MODEL}")):
        os.environ["HF_HUB_OFFLINE"] = "1"
