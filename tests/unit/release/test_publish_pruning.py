"""Pruning old nightlies and dev builds from a site."""

from tests.support.publishing import (
    CP311,
    DEV,
    RELEASE,
    anchors,
    check_site,
    fetch,
    files_in,
    nightly,
    offered,
    pins_of,
    plain,
    publish,
    refusal,
    wheel_set,
)


def dry_run(site, *arguments):
    before = files_in(site)
    out = publish(site, "--dry-run", *arguments).out
    assert files_in(site) == before
    return out


def test_pruning_spares_the_latest_build_of_each_release_line(tmp_path, site):
    versions = [nightly(days).replace("2.9", line) for line, days in [("2.0.0", 300), ("1.9.0", 200), ("1.9.0", 100)]]
    publish(site, *(plain(tmp_path, "a", version) for version in versions))
    publish(site, "--prune-nightlies=30")
    assert check_site(site.as_uri(), projects=["a"]) == {f"a=={versions[0]}", f"a=={versions[2]}"}


def test_pruning_spares_releases_the_newest_and_what_is_pinned(tmp_path, site):
    for version in (RELEASE, DEV, nightly(50), nightly(40), nightly(30), nightly(20), nightly(1)):
        wheel_set(tmp_path / "in", version)
    plain(tmp_path / "in", "ext", "1", f"torch=={nightly(40)}")
    plain(tmp_path / "in", "triton", nightly(60), tag=CP311)
    publish(site, tmp_path / "in")
    spared = {f"torch=={nightly(40)}", f"triton=={nightly(40)}", f"triton=={nightly(60)}"}

    assert "would unlist simple/torch-" in dry_run(site, "--prune-nightlies=25")
    publish(site, "--prune-nightlies=25")
    assert offered(site) == pins_of(RELEASE, DEV, nightly(20), nightly(1)) | spared
    publish(site, "--prune-nightlies=0", "--prune-dev=0")
    assert offered(site) == pins_of(RELEASE, DEV, nightly(1)) | spared


def test_pruned_files_outlast_their_links_and_their_names_stay_taken(tmp_path, site):
    old = wheel_set(tmp_path / "old", nightly(9))
    publish(site, *old, *wheel_set(tmp_path / "new", nightly(0)))
    links = [link["href"].partition("#")[0] for link in anchors(f"{site.as_uri()}/simple/links.html")]
    assert "3 unlisted wheels will be deleted" in publish(site, "--prune-nightlies=5").out
    assert (offered(site), all(map(fetch, links))) == (pins_of(nightly(0)), True)

    publish(site, *old, "--prune-nightlies=5", "--grace=0")
    assert offered(site) == pins_of(nightly(0), nightly(9))
    publish(site, "--prune-nightlies=5", "--grace=0")
    assert (offered(site), len(list(site.glob("files/*")))) == (pins_of(nightly(0)), 3)
    assert "was pruned and deleted" in refusal(site, *old)
    assert "is taken by other bytes" in refusal(site, *wheel_set(tmp_path / "again", nightly(9), ["gfx950"]))


def test_a_file_stays_while_another_family_lists_it(tmp_path, site):
    for family, days in (("gfx942", 9), ("gfx942", 0), ("gfx1100", 9)):
        wheel_set(tmp_path / "in" / family, nightly(days), [family])
    publish(site, "--per-family", tmp_path / "in")
    publish(site, "--prune-nightlies=5", "--grace=0")
    assert (offered(site, "gfx942"), offered(site, "gfx1100")) == (pins_of(nightly(0)), pins_of(nightly(9)))
