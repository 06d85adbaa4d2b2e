import pytest

from poet_coupling.simulation import free_memory

VERSIONS = {
    "0::/job/step": ("", "memory.max", "memory.current", "max", "inactive_file"),
    "4:memory:/job/step": (
        "memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        2**63,
        "total_inactive_file",
    ),
}


@pytest.mark.parametrize("membership", VERSIONS)
def test_the_tightest_cgroup_above_the_process_counts_and_its_cache_is_free(
    tmp_path, monkeypatch, membership
):
    controller, limit, used, unlimited, cache = VERSIONS[membership]
    for group, most in (("job", 5000), ("job/step", unlimited)):
        folder = tmp_path / controller / group
        folder.mkdir(parents=True)
        for name, text in {limit: most, used: 3000, "memory.stat": f"anon 2600\n{cache} 400"}.items():
            (folder / name).write_text(f"{text}\n")
    (tmp_path / "membership").write_text(f"3:cpu:/other\n{membership}\n")
    monkeypatch.setattr(free_memory, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(free_memory, "CGROUPS", tmp_path)
    assert free_memory.free_on_node() == 2400
