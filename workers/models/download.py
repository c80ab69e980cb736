"""A script that downloads a model: `download.py NAME FOLDER LOCK PATTERN…`.

The download runs in a process of its own so that it can be killed. The Hugging Face client uses
threads that Python waits for at exit, which would keep a finished program alive until the download
ended.
"""

import sys

from filelock import FileLock
from huggingface_hub import snapshot_download

if __name__ == "__main__":
    name, folder, lock, *patterns = sys.argv[1:]
    try:
        with FileLock(lock):
            snapshot_download(name, allow_patterns=patterns, local_dir=folder, etag_timeout=10)
    except Exception as error:  # noqa: BLE001  # The parent process reports it.
        sys.exit(" ".join(str(error).split()) or type(error).__name__)
