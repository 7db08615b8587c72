"""Unpacks folders of a source package from pip's configured index, after checking its SHA-256.

`pip download` would run the package's build back end to learn its metadata, so pip is asked only
where the archive is.
"""

import argparse
import hashlib
import importlib.util
import io
import re
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
import venv
from pathlib import Path


def run_pip(*arguments: str) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as environment:
        python = sys.executable
        if importlib.util.find_spec("pip") is None:
            venv.create(environment, symlinks=True, with_pip=True)
            python = f"{environment}/bin/python"
        command = [python, "-m", "pip", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def download(project: str, file: str, sha256: str) -> bytes:
    """One of a project's archives. It may be a wheel for another platform, which pip also lists."""
    listing = run_pip("index", "versions", "-vv", project)
    link = re.search(rf"\w+://\S+/{re.escape(file)}", listing.stdout)
    if link is None:
        sys.exit(f"pip's index does not list {file}.\n{listing.stderr}")
    with urllib.request.urlopen(link[0], timeout=180) as reply:
        content: bytes = reply.read()
    digest = hashlib.sha256(content).hexdigest()
    if digest != sha256:
        sys.exit(f"{file} has the SHA-256 {digest}, not the pinned {sha256}.")
    return content


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("version")
    parser.add_argument("sha256")
    parser.add_argument("cache", type=Path, help="the folder that receives NAME-VERSION")
    parser.add_argument("parts", nargs="+", help="the files and folders to keep")
    arguments = parser.parse_args()
    top = f"{arguments.name}-{arguments.version}"
    if (arguments.cache / top).is_dir():
        return

    content = download(arguments.name, f"{top}.tar.gz", arguments.sha256)

    # The folder appears whole or not at all.
    arguments.cache.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=arguments.cache) as staging,
        tarfile.open(fileobj=io.BytesIO(content)) as archive,
    ):
        wanted = [
            member
            for member in archive
            if member.isfile()
            and any(Path(member.name).is_relative_to(Path(top, part)) for part in arguments.parts)
        ]
        archive.extractall(staging, wanted)
        Path(staging, top).rename(arguments.cache / top)


if __name__ == "__main__":
    main()
