"""The one parser of settings, and the one format of sizes."""

import re

import pytest

import mapdevice_settings as settings
from mapdevice._units import format_size
from support import ROOT


@pytest.mark.parametrize(
    ("setting", "text", "value"),
    [
        (settings.DEVICES, " 16\n", 16),
        (settings.MEMORY, "1.5 gIb", 3 << 29),
        (settings.MEMORY, "512MB", 512_000_000),
        (settings.MEMORY, "2097152", 2 << 20),
        (settings.MEMORY, " ", None),
        (settings.FALLBACK, "Error", "error"),
        (settings.FALLBACK, "", "warn"),
        (settings.CHECK, "On", True),
        (settings.CHECK, "no", False),
        (settings.INTEGRATIONS, "0", ()),
        (settings.INTEGRATIONS, "safetensors, Kernels", ("kernels", "safetensors")),
    ],
)
def test_a_good_value(monkeypatch, setting, text, value):
    monkeypatch.setenv(setting.variable, text)
    assert setting.read() == value


@pytest.mark.parametrize(
    ("setting", "text"),
    [
        *((settings.DEVICES, it) for it in ("0", "17", "-1", "2.0", "1_0", "9" * 5000)),
        *((settings.MEMORY, it) for it in ("1MiB", "1.1TiB", "1e9", "inf", "GiB", "9" * 400)),
        (settings.LAUNCH_BLOCKING, "2"),
        (settings.INTEGRATIONS, "kernels,"),
    ],
    ids=lambda it: str(getattr(it, "variable", it))[:24],
)
def test_a_bad_value(monkeypatch, setting, text):
    monkeypatch.setenv(setting.variable, text)
    with pytest.raises(ValueError, match=f"^{setting.variable}='{text}' is not valid: use "):
        settings.check_all()


def test_an_error_shows_only_printable_characters(monkeypatch):
    monkeypatch.setenv("MAPDEV_CHECK", "\x1b[0m\udcff")
    with pytest.raises(ValueError, match=re.escape("'?[0m?' is not valid: use one of 0, 1, false")):
        settings.CHECK.read()


@pytest.mark.parametrize(("ranks", "devices"), [("1", 2), ("5", 5), ("99", 16), ("many", 2)])
def test_each_rank_of_torchrun_has_a_device(monkeypatch, ranks, devices):
    monkeypatch.delenv("MAPDEV_DEVICES", raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", ranks)
    assert settings.DEVICES.read() == devices


def test_the_instruction_set_is_a_usable_one(monkeypatch):
    monkeypatch.delenv("MAPDEV_ISA", raising=False)
    assert settings.read_isa(["avx2", "generic"]) == "avx2"
    monkeypatch.setenv("MAPDEV_ISA", "Generic")
    assert settings.read_isa(["avx2", "generic"]) == "generic"
    with pytest.raises(ValueError, match=r"use one of neon$"):
        settings.read_isa(["neon"])


def test_the_reference_lists_every_public_setting():
    defined = re.findall(r'"(MAPDEV_\w+)"', (ROOT / "mapdevice_settings.py").read_text())
    listed = re.findall(
        r"^\| `(MAPDEV_\w+)`", (ROOT / "docs/reference/device.md").read_text(), re.M
    )
    assert sorted(listed) == sorted(defined)


def test_sizes():
    sizes = [0, 1023, 1024, 3 << 19, (100 << 20) - 1, 512 << 20, 3 << 29, 1 << 50]
    assert ", ".join(map(format_size, sizes)) == (
        "0 bytes, 1023 bytes, 1.0 KiB, 1.5 MiB, 100.0 MiB, 512.0 MiB, 1.5 GiB, 1.0 PiB"
    )
