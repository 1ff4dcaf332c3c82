"""The sentence encoder that A-Mem and MemoryOS run in their own process."""

import os
from pathlib import Path

MODEL = "all-MiniLM-L6-v2"


def prefer_downloaded_model() -> None:
    """Keeps Hugging Face's client off the network if the environment has the model already."""
    if "HF_HUB_CACHE" in os.environ and any(Path(os.environ["HF_HUB_CACHE"]).glob(f"*{MODEL}")):
        os.environ["HF_HUB_OFFLINE"] = "1"
