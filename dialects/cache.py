"""Where results that are costly to make again are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("QUANTIR_CACHE") or platformdirs.user_cache_path("quantir"))
