"""`pytest --mapdev`, on the suites of an imagined project."""

import sys
import textwrap
from xml.etree import ElementTree

import pytest

from support import run_program


@pytest.fixture
def run_suite(tmp_path):
    """Returns the output, and each test's problems as (kind, text)."""

    def run(code, *options, conftest=""):
        (tmp_path / "test_suite.py").write_text(textwrap.dedent(code))
        (tmp_path / "conftest.py").write_text(textwrap.dedent(conftest))
        command = [sys.executable, "-m", "pytest", "--junitxml=report.xml", *options]
        result = run_program(*command, cwd=tmp_path, check=False)
        problems = {}
        if (tmp_path / "report.xml").exists():
            for case in ElementTree.parse(tmp_path / "report.xml").iter("testcase"):
                found = problems.setdefault(case.get("name"), [])
                found += [(it.tag, it.text) for it in case]
        return result.stdout + result.stderr, problems

    return run


def kinds(problems):
    return {name: [kind for kind, _ in found] for name, found in problems.items() if found}


def test_it_is_inert_unless_asked_for(run_suite):
    output, problems = run_suite("""
        import os, sys

        def test_nothing_is_loaded():
            assert not {"torch", "mapdevice"} & set(sys.modules)
            assert not [name for name in os.environ if "MAPDEV" in name]

        def test_on_the_device(mapdev_device):
            pass
    """)
    assert kinds(problems) == {"test_on_the_device": ["skipped"]}
    assert "1 passed" in output


def test_a_late_error_blames_the_test_that_caused_it(run_suite):
    output, problems = run_suite(
        """
        import pytest, torch, unittest

        def launch_bad_index(device="mapdev:2"):
            torch.ones(2, device=device)[torch.tensor([5], device=device)]

        @pytest.fixture
        def bad_setup():
            launch_bad_index()

        @pytest.fixture
        def bad_teardown():
            yield
            launch_bad_index()

        def test_guilty():
            launch_bad_index("mapdev:0")
            with torch.mapdev.stream(torch.mapdev.Stream(1)):
                launch_bad_index("mapdev:1")

        def test_guilty_and_failing():
            launch_bad_index()
            assert "own" == "failure"

        def test_setup(bad_setup): pass

        def test_teardown(bad_teardown): pass

        def test_hazard(mapdev_device):
            torch.empty(1, device=mapdev_device).sum().cpu()

        class TestOld(unittest.TestCase):
            def test_skipping(self):
                launch_bad_index()
                self.skipTest("that would hide it")

            def test_subtests(self):
                with self.subTest("first"):
                    launch_bad_index()
                with self.subTest("second"):
                    torch.ones(1, device="mapdev:2").item()

        def test_innocent(mapdev_device):
            assert torch.ones(2, device=mapdev_device).sum().item() == 2
            assert torch.mapdev.mem_get_info(2)[1] == 2**26
        """,
        *("--mapdev-devices=3", "--mapdev-memory=64MiB", "--mapdev-check", "--mapdev-summary"),
        conftest="import torch; assert torch.mapdev.device_count() == 3",
    )
    assert kinds(problems) == {
        "test_guilty": ["failure"],
        "test_guilty_and_failing": ["failure"],
        "test_setup": ["error"],
        "test_teardown": ["error"],
        "test_hazard": ["failure"],
        "test_skipping": ["failure"],
        "test_subtests": ["failure"],
    }
    for name in ("test_guilty", "test_guilty_and_failing", "test_setup", "test_teardown"):
        assert "IndexError" in problems[name][0][1]
    assert "'own' == 'failure'" in problems["test_guilty_and_failing"][0][1]
    assert "HazardError" in problems["test_hazard"][0][1]
    assert "[first]" in output
    assert "[second]" not in output
    assert "peak memory: " in output


def test_leaks(run_suite):
    _, problems = run_suite(
        """
        import pytest, torch

        kept = [torch.ones(1000, device="mapdev")]

        @pytest.fixture(scope="module")
        def shared():
            return torch.ones(10, device="mapdev")

        @pytest.fixture
        def own():
            return torch.ones(10, device="mapdev")

        def test_leaks_while_freeing_more():
            kept[0] = torch.ones(100, device="mapdev:1")

        def test_fixtures(shared, own):
            (shared + own).requires_grad_().sum().backward()

        class TestClass:
            def setup_method(self):
                self.x = torch.ones(10, device="mapdev")

            def test_method(self): pass

        def test_cycle():
            cycle = [torch.ones(10, device="mapdev")]
            cycle.append(cycle)

        def test_caught_error():
            x = torch.ones(10, device="mapdev")
            with pytest.raises(RuntimeError) as caught:
                x.view(3)

        def test_fails():
            x = torch.ones(10, device="mapdev")
            assert x.sum() == 0

        def test_after_a_failure(): pass

        @pytest.mark.mapdev_keeps_memory
        def test_excused():
            kept.append(torch.ones(10, device="mapdev"))
        """,
        "--mapdev-leaks",
        "--strict-markers",
    )
    assert kinds(problems) == {
        "test_leaks_while_freeing_more": ["error"],
        "test_fails": ["failure"],
    }
    assert "400 bytes on mapdev:1" in problems["test_leaks_while_freeing_more"][0][1]


@pytest.mark.slow
def test_an_error_launched_by_an_import_blames_the_module(run_suite):
    _, problems = run_suite(
        """
        import torch
        torch.ones(2, device="mapdev")[torch.tensor([5], device="mapdev")]
        def test_innocent(): pass
        """,
        "--mapdev",
    )
    assert kinds(problems) == {"test_suite": ["error"]}
    assert "IndexError" in problems["test_suite"][0][1]


@pytest.mark.slow
def test_a_gpu_suite_runs_in_place_of_skipping(run_suite):
    suite = """
        import pytest, torch

        @pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
        def test_on_gpu():
            assert torch.ones(2).cuda().sum().item() == 2
    """
    assert kinds(run_suite(suite, "--mapdev")[1]) == {"test_on_gpu": ["skipped"]}
    output, problems = run_suite(suite, "--mapdev-as-cuda", "--mapdev-summary", "--quiet")
    assert problems == {"test_on_gpu": []}
    assert output.count('"cuda" means mapdev') == 1
    assert "synchronisations: 2" in output  # The upload and item(), but not the plugin's own.


@pytest.mark.slow
def test_xdists_workers_get_the_options_and_send_back_their_summaries(run_suite):
    output, problems = run_suite(
        """
        import torch

        def test_fine():
            assert torch.mapdev.device_count() == 3
            torch.empty(2**20, dtype=torch.uint8, device="mapdev:2")

        def test_guilty():
            torch.ones(2, device="mapdev")[torch.tensor([5], device="mapdev")]
        """,
        "--numprocesses=2",
        "--mapdev-devices=3",
        "--mapdev-summary",
    )
    assert kinds(problems) == {"test_guilty": ["failure"]}
    assert output.count("mapdev summary of gw") == 2
    assert output.count("1.0 MiB on mapdev:2") == 1


@pytest.mark.slow
def test_options_that_come_too_late_are_refused(run_suite):
    output, problems = run_suite("def test(): pass", "-p", "mapdevice", "--mapdev-devices=3")
    assert not problems
    assert "too early for them to apply" in output
