"""`./run package --check`: each way of installing works once its checkout is gone.

It builds the last commit, and downloads the default model. The .deb is unpacked, or installed by
apt in the Debian root that LOCKSTEP_TEST_ROOT names, which also tests its dependencies.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import openai
import pytest
from huggingface_hub import constants

ROOT = Path(__file__).resolve().parents[2]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PATIENCE = 600
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def run(*command, cwd=None, **variables):
    subprocess.check_call(list(map(str, command)), cwd=cwd, env={**os.environ, **variables})


def output(*command, cwd=None, **variables):
    environment = {**os.environ, **variables}
    return subprocess.check_output(list(map(str, command)), cwd=cwd, env=environment, text=True)


def pip_install(environment, requirement, **variables):
    run(sys.executable, "-m", "venv", environment)
    run(environment / "bin/pip", "install", "--no-cache-dir", requirement, **variables)


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    """A folder with `packages`, and the prefixes `wheel`, `git`, `deb` and `cmake`."""
    place = tmp_path_factory.mktemp("installed")
    checkout = place / "checkout"
    run("git", "clone", "--quiet", ROOT, checkout)
    run(checkout / "run", "package")
    packages = shutil.copytree(checkout / "build/packages", place / "packages")

    # The settings of `./run package`, so that ccache has every object.
    settings = {"CXX": "c++", "CMAKE_ARGS": "-DLOCKSTEP_CUDA_ARCHITECTURES=all"}
    settings["CMAKE_BUILD_PARALLEL_LEVEL"] = str(os.cpu_count())
    pip_install(place / "git", f"git+file://{checkout}", **settings)
    run("cmake", "--build", checkout / "build/deb")
    run("cmake", "--install", checkout / "build/deb", "--prefix", place / "cmake")
    shutil.rmtree(checkout)

    pip_install(place / "wheel", *packages.glob("*.whl"))
    run("dpkg-deb", "--extract", *packages.glob("*.deb"), place / "deb")
    return place


def ask(url):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    request = {"model": MODEL, "messages": question, "temperature": 0, "max_tokens": 32}
    stream = client.chat.completions.create(**request, stream=True)
    assert "Paris" in "".join(chunk.choices[0].delta.content or "" for chunk in stream)

    schema = {"type": "object", "properties": {"city": {"enum": ["Paris"]}}, "required": ["city"]}
    form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
    reply = client.chat.completions.create(**request, response_format=form)
    assert json.loads(reply.choices[0].message.content) == {"city": "Paris"}


def assert_serves(program, folder, **variables):
    """`program` is the start of a command line."""
    log = folder / "log"
    with log.open("w") as stream:
        server = subprocess.Popen(
            [*program, "serve", "--host", "127.0.0.1", "--port", "0"],
            cwd=folder,
            env={**os.environ, **NO_GPU, **variables},
            stderr=stream,
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while "startup complete" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        ask(re.search(r"http://127\.0\.0\.1:\d+", log.read_text())[0])
        server.terminate()
        assert server.wait(PATIENCE) == 0, log.read_text()
    finally:
        server.kill()


@pytest.mark.parametrize("prefix", ["wheel", "git", "deb/usr", "cmake"])
def test_the_program_serves_the_default_model(place, prefix, tmp_path):
    assert (place / prefix / "bin/lockstep").read_bytes()[:4] == b"\x7fELF"
    assert_serves(["lockstep"], tmp_path, PATH=str(place / prefix / "bin"))


@pytest.mark.parametrize("prefix", ["wheel", "git", "deb", "cmake"])
def test_licences_go_with_the_program(place, prefix):
    (notices,) = (place / prefix).rglob("third-party")
    assert "Apache License" in (notices.parent / "LICENSE").read_text()
    assert "Cybozu" in (notices / "picojson.txt").read_text()
    assert "Permission is hereby granted" in (notices / "nlohmann-json3-dev.txt").read_text()


def test_a_wheel_uses_its_own_libraries_but_the_systems_tls(place):
    found = dict(re.findall(r"(\S+)\.so\S* => (\S+)", output("ldd", place / "wheel/bin/lockstep")))
    for name in ("libfmt", "libgloo", "libhiredis", "libyaml-cpp"):
        assert Path(found[name]).is_relative_to(place / "wheel")
    for name in ("libcurl", "libssl"):
        assert not Path(found[name]).is_relative_to(place)


def test_another_project_links_the_installed_library(place, tmp_path):
    shutil.copy(ROOT / "examples/chat.cc", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.22)
        project(chat CXX)
        find_package(lockstep REQUIRED)
        add_executable(chat chat.cc)
        target_link_libraries(chat PRIVATE lockstep::lockstep)"""
    )
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={place}/cmake", cwd=tmp_path)
    run("cmake", "--build", "build", cwd=tmp_path)
    assert "[end of segment 2]" in output("build/chat", MODEL, cwd=tmp_path, **NO_GPU)


def test_systemd_accepts_the_unit(place, tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("there is no systemd-analyze")
    unit = (place / "deb/usr/lib/systemd/system/lockstep.service").read_text()
    (tmp_path / "lockstep.service").write_text(unit.replace("=/usr/", f"={place}/deb/usr/"))
    # It only warns of a setting that it does not know.
    verify = ["systemd-analyze", "verify", tmp_path / "lockstep.service"]
    result = subprocess.run(verify, capture_output=True, text=True)
    assert result.returncode == 0 and "lockstep.service" not in result.stderr, result.stderr


def test_apt_installs_all_that_the_deb_needs(place, tmp_path):
    if not (root := os.environ.get("LOCKSTEP_TEST_ROOT")):
        pytest.skip("set LOCKSTEP_TEST_ROOT to a folder that debootstrap made, and run as root")
    shutil.copy(*place.glob("packages/*.deb"), f"{root}/tmp/lockstep.deb")
    model = "models--" + MODEL.replace("/", "--")
    shutil.copytree(f"{constants.HF_HUB_CACHE}/{model}", f"{root}/hub/{model}", dirs_exist_ok=True)

    quoted = shlex.quote(root)
    enter = f'mount -t proc proc {quoted}/proc && exec chroot {quoted} "$@"'
    inside = ["unshare", "--mount", "sh", "-c", enter, "sh"]
    run(*inside, "apt-get", "update", "-qq")
    install = ["apt-get", "install", "-yqq", "--reinstall", "--no-install-recommends"]
    run(*inside, *install, "/tmp/lockstep.deb", DEBIAN_FRONTEND="noninteractive")
    assert_serves([*inside, "/usr/bin/lockstep"], tmp_path, HF_HUB_CACHE="/hub", HF_HUB_OFFLINE="1")
