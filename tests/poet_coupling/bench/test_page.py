import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.mark.needs("chromium")
def test_the_report_shows_its_plots_and_rows_and_loads_nothing(make_bench, tmp_path):
    bench = make_bench([4, 3], 5, "--rows", "cache")
    url = (alone := tmp_path / "report.html").as_uri()
    shutil.copy(bench.folder / "report.html", alone)
    requests, complaints = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.goto(url)
        drawn = page.evaluate("[...document.images].map(image => [image.id, image.naturalWidth > 0])")
        assert drawn == [["trade-offs", True], ["phases", True], ["maps", True]]
        assert page.inner_text("h1") == bench.content["conclusions"][0]
        assert page.inner_text("#case") == bench.case.stem
        names, rows = (page.locator(f"#runs tbody {part}").all_inner_texts() for part in ("th", "tr"))
    assert names == [run["name"] for run in bench.content["runs"]]
    assert all(run["energy"]["source"] in row for run, row in zip(bench.content["runs"], rows, strict=True))
    assert (requests, complaints) == ([url], [])
