import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from support.projects import HOSTILE, float_graph, int8_graph, save


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_page_is_offline_shows_the_figures_and_keeps_text_as_text(build):
    layer = '</title></svg><img src=x onerror="alert(1)"> */ 猫'
    model = save(int8_graph(float_graph(layer=layer)), Path("odd.tflite"))
    Path("labels.txt").write_text("\n".join(HOSTILE))
    report = build(model, "--labels", "labels.txt").json
    assert report["labels"] == list(HOSTILE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 380, "height": 700}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("out/report.html").resolve().as_uri())
        text = page.inner_text("body")
        assert all(label in text for label in (*HOSTILE, layer, "modelled"))
        assert f"{report['ram']['lower_bound']:,} B" in text
        assert page.locator("script, img").count() == 0 and len(requests) == 1
        assert page.locator("tbody tr").count() == len(report["layers"])
        assert page.locator("rect.buffer").count() == len(report["buffers"])
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
