"""Which code this is."""

import hashlib
from functools import cache
from pathlib import Path

__version__ = "0.5.1"


@cache
def source_digest(*patterns: str) -> str:
    """A short hash of some of the package's files, for caches that must not outlive an edit."""
    package = Path(__file__).parent.parent
    paths = sorted(path for pattern in patterns for path in package.glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:12]
