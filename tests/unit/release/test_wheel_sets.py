"""Which sets the landing page and the printed commands offer."""

from rocm_wheels.release.publishing.catalog import Entry
from rocm_wheels.release.publishing.sets import newest_sets


def entry(name, *pins, tag="cp313-cp313-linux_x86_64", targets=()):
    return Entry("simple", f"{name}-{tag}.whl", "", 0, "", "", targets=targets, pins=pins)


def offers(*entries):
    return {(" ".join(it.pins), ",".join(it.members), ",".join(it.processors)) for it in newest_sets(entries, "URL")}


def test_a_dependant_that_lags_is_offered_with_its_own_torch():
    old = [entry("torch-1+a"), entry("vision-1+a", "torch==1+a"), entry("audio-1+a", "torch==1+a")]
    assert offers(*old, entry("torch-2+a"), entry("audio-2+a", "torch==2+a")) == {
        ("audio==2+a torch==2+a", "3.13", ""),
        ("torch==1+a vision==1+a", "3.13", ""),
    }


def test_builds_for_other_gpus_and_unrelated_projects_stay_apart():
    triton = entry("triton-1+a")
    torches = [entry(f"torch-1+{gfx}", "triton==1+a", targets=[gfx]) for gfx in ("gfx942", "gfx1200")]
    assert offers(triton, *torches, entry("tool-3", tag="py3-none-any")) == {
        ("torch==1+gfx942 triton==1+a", "3.13", "gfx942"),
        ("torch==1+gfx1200 triton==1+a", "3.13", "gfx1200"),
        ("tool @ URL/files//tool-3-py3-none-any.whl#sha256=", "", ""),
    }


def test_one_wheel_for_all_pythons_joins_each_pythons_plugin():
    pjrt = entry("pjrt-1+a", tag="py3-none-manylinux_2_28_x86_64", targets=["gfx9-4-generic"])
    tags = ["cp314-cp314t-linux_x86_64", "cp39-cp39-linux_x86_64", "cp314-cp314-linux_x86_64"]
    plugins = [entry("plugin-1+a", "pjrt==1+a", tag=tag) for tag in tags]
    assert offers(pjrt, *plugins) == {("pjrt==1+a plugin==1+a", "3.9,3.14,3.14t", "gfx942,gfx950")}
