"""`mapdevice run` behaves like `python`, with the device loaded."""

import json
import signal
import subprocess
import textwrap

import pytest

from support import MAPDEVICE, run_program, user_environment


@pytest.fixture
def script(tmp_path):
    def write(code):
        path = tmp_path / "program.py"
        path.write_text(textwrap.dedent(code))
        return path

    return write


def run(*arguments, **options):
    return run_program(MAPDEVICE, "run", *arguments, **options)


@pytest.mark.parametrize("as_module", [False, True])
def test_arguments_and_the_exit_status_pass(script, tmp_path, as_module):
    (tmp_path / "beside.py").touch()
    path = script("import beside, json, sys; print(json.dumps([__name__, *sys.argv])); sys.exit(7)")
    given = ["--devices", "99", "--", "-m", "--he", "two words", "$HOME; *", ""]
    program, folder = (["-m", "program"], tmp_path) if as_module else ([path], "/")
    result = run("--check", *program, *given, cwd=folder, check=False)
    assert (result.returncode, result.stderr) == (7, "")
    assert json.loads(result.stdout) == ["__main__", str(path), *given]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL, signal.SIGUSR1])
def test_signals_and_input_pass(script, number):
    path = script("""
        import signal, sys
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGUSR1, lambda *_: sys.exit(3))
        print(input(), flush=True)
        input()
    """)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([MAPDEVICE, "run", path], env=user_environment(), **pipes) as process:
        process.stdin.write(b"ready\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(number)
        assert process.wait(30) == (3 if number == signal.SIGUSR1 else -number)


def test_options_reach_the_program_and_its_children(script):
    path = script("""
        import subprocess, sys, torch
        try:
            torch.empty(1, device="mapdev").sum().item()
        except torch.mapdev.HazardError:
            print(torch.mapdev.device_count(), torch.mapdev.mem_get_info(2)[1], flush=True)
        if sys.argv[1:]:
            subprocess.run([sys.executable, __file__], check=True)
    """)
    result = run("--devices=3", "--memory", "64MiB", "--check", "--summary", path, "parent")
    assert result.stdout.splitlines() == [f"3 {64 * 2**20}"] * 2
    assert result.stderr.count("mapdev summary") == 2
    assert result.stderr.count("mapdev summary of process") == 1


def test_the_summary_follows_a_failure_too(script):
    path = script("""
        import torch
        large = torch.empty(3 * 2**20, dtype=torch.uint8, device="mapdev:1")
        del large
        torch.mapdev.reset_peak_memory_stats(1)
        for _ in range(3):
            torch.ones(1, device="mapdev").item()
        raise KeyError
    """)
    result = run("--summary", path, check=False)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-5:] == [
        "KeyError",
        "mapdev summary",
        "  peak memory: 512 bytes on mapdev:0, 3.0 MiB on mapdev:1",
        "  fallbacks: none",
        "  synchronisations: 3",
    ]


@pytest.mark.slow
def test_the_fallback_is_counted_or_forbidden(script):
    path = script("""
        import torch
        for _ in range(2):
            torch.smm(torch.eye(2).mapdev().to_sparse(), torch.eye(2).mapdev())
    """)
    allowed = run("--fallback", "allow", "--summary", path, MAPDEV_FALLBACK="error")
    assert "fallbacks: aten::sspaddmm.out (2)" in allowed.stderr
    assert "Warning" not in allowed.stderr
    forbidden = run("--fallback", "error", path, check=False)
    assert forbidden.returncode == 1
    assert "sspaddmm" in forbidden.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a script"),
        (["-m"], "name a script"),
        (["missing.py"], "missing.py"),
        (["--devices", "0", "a.py"], "from 1 to 16"),
        (["--devices", "²", "a.py"], "from 1 to 16"),
        (["--memory", "lots", "a.py"], "such as 8GiB"),
        (["--memory", "1KiB", "a.py"], "from 2MiB"),
        (["--fallback", "maybe", "a.py"], "invalid choice"),
        (["--cuda", "a.py"], "unrecognized"),
    ],
)
def test_bad_usage_is_explained(arguments, message):
    result = run(*arguments, check=False)
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr
