"""SmolLM2-135M-Instruct behind llama.cpp and behind Ollama, which also converts it for both."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from harness.inputs.downloads import model_folder
from tests.conftest import outcomes, trials

pytestmark = pytest.mark.real_server

WINDOW = 1024
TEMPLATE = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


def free_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


@contextmanager
def serving(command, health, environment=None):
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 120
            while not is_up(health):
                assert process.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
                time.sleep(0.2)
            yield
        finally:
            process.terminate()


def is_up(url):
    try:
        return httpx2.get(url, trust_env=False).is_success
    except httpx2.HTTPError:
        return False


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    """Its address, and the GGUF file that it has made."""
    command, home, host = program("ollama"), tmp_path_factory.mktemp("ollama"), f"127.0.0.1:{free_port()}"
    checkpoint = model_folder("HuggingFaceTB/SmolLM2-135M-Instruct", ["*.safetensors", "*.json"])
    shutil.copytree(checkpoint, home / "checkpoint")
    (home / "Modelfile").write_text(f'FROM ./checkpoint\nTEMPLATE """{TEMPLATE}"""\nPARAMETER num_thread 2\n')
    settings = {"OLLAMA_HOST": host, "OLLAMA_CONTEXT_LENGTH": str(WINDOW), "OLLAMA_NO_CLOUD": "1", "HOME": str(home)}
    environment = os.environ | settings | {"no_proxy": "127.0.0.1"}

    def ask(line):
        return subprocess.run([command, *line.split()], env=environment, cwd=home, check=True, capture_output=True)

    with serving([command, "serve"], f"http://{host}/api/version", environment):
        ask("create smol --quantize q8_0")
        file = re.search(r"^FROM (/.*)", ask("show smol --modelfile").stdout.decode(), re.MULTILINE)[1]
        yield f"http://{host}/v1", file


@pytest.fixture(scope="module")
def llama_cpp(ollama):
    port = free_port()
    command = [program("llama-server"), "-m", ollama[1], *f"--host 127.0.0.1 --port {port} -c {WINDOW} -np 1".split()]
    with serving(command, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture(params=["llama.cpp, openai", "llama.cpp, anthropic", "llama.cpp, responses", "Ollama, openai"])
def command(request):
    engine, protocol = request.param.split(", ")
    url = request.getfixturevalue("ollama")[0] if engine == "Ollama" else request.getfixturevalue("llama_cpp")
    options = "--depths 0,100 --trials 2 --max-output-tokens 24 --concurrency 1 --out run --json"
    return f"run --model {protocol}:smol --base-url {url} {options}"


def test_a_sound_run_and_then_one_past_the_window(command, cli):
    sound = cli(f"{command} --lengths 300 --stream")
    assert (sound.code, sound.json["scored"]) == (0, 4), sound.text
    assert "hit" in outcomes()
    assert all(record["verified"] for record in trials())
    assert json.loads(Path("run/run.json").read_text())["revision"]

    past = cli(f"{command} --lengths 300,3k")
    assert (past.code, past.json["scored"]) == (3, 4), past.text
    assert outcomes(length=3000) <= {"overflow", "truncated"}
    page = Path("run/report.html").read_text()
    named = r"\d prompts? at 3,000 tokens \((overflow|truncated), not scored\)"
    assert re.search(rf"{named}.*(OLLAMA_CONTEXT_LENGTH|-c, which)", page)


@pytest.mark.parametrize("engine", ["llama.cpp", "Ollama"])
def test_a_check_learns_the_server_from_its_address(engine, request, cli):
    """The mark is low, since this model misses many facts at any length."""
    url = request.getfixturevalue("ollama")[0] if engine == "Ollama" else request.getfixturevalue("llama_cpp")
    result = cli(f"check {url.removesuffix('/v1')} --threshold 0.2 --json --no-report")
    assert (result.code, result.json["window"]) == (0, WINDOW), result.text
    assert result.json["works_up_to"] > 0.75 * WINDOW
    assert all(at["prefill_rate"] and at["decode_rate"] for at in result.json["lengths"] if at["facts"])
    kinds = {found["kind"] for found in result.json["findings"]}
    assert ("cuts_past_the_window" if engine == "Ollama" else "small_window") in kinds
    assert "attempts_failed" not in kinds


def test_llama_cpp_reads_a_haystack_once_and_gives_its_speed(llama_cpp, cli):
    options = "--lengths 400,800 --depths 0,50,100 --trials 2 --max-output-tokens 24 --out run --json"
    result = cli(f"run --model openai:smol --base-url {llama_cpp} --task facts {options}")
    assert (result.code, result.json["scored"]) == (0, 12), result.text
    assert sum(record["input_tokens"] - record["cached_tokens"] for record in trials()) < 2 * 900 + 12 * 30
    assert all(speed["prefill_rate"] and speed["decode_rate"] for speed in result.json["speed"])
