import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from support.onnx_models import CLASSIFIER, save_onnx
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
        assert_names_the_peak_and_the_slowest(page, report, "cycles")

        model = save_onnx(Path(), **CLASSIFIER)
        report = build(model, "--target", "host", "--runtime", "onnx", "--pixel-range", "0:1").json
        page.reload()
        assert sum(layer["macs"] for layer in report["layers"]) == report["macs"]
        assert page.locator("tbody tr").count() == len(report["layers"])
        assert_names_the_peak_and_the_slowest(page, report, "macs")


def assert_names_the_peak_and_the_slowest(page, report, cost):
    for title, key in (("RAM peak", "ram"), ("Slowest", cost)):
        figures = [layer[key] for layer in report["layers"]]
        row = page.locator("tbody tr").nth(figures.index(max(figures)))
        name = row.locator("bdi").inner_text()
        page.locator(f"dt:text-is('{title}') + dd a", has_text=name).click()
        assert row.locator("mark:target").inner_text() == title
        for cell in row.locator("td.name, td.bar").all():
            box = cell.bounding_box()
            assert box["x"] >= 0 and box["x"] + box["width"] <= 380 and 0 <= box["y"] < 700
