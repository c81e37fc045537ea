"""The report, as Chromium shows it."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

HOSTILE = [
    "<script>document.title = 'ran'</script>",
    "</td><img src=x onerror=alert(1)>",
    r"$\frac{$ & co",
    "日本語 🙂",
]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def show(browser):
    """Opens a file offline, on a phone's screen, and checks that it is whole by itself."""

    def open_page(name):
        page = browser.new_page(offline=True, viewport={"width": 390, "height": 800})
        address, asked, complaints = Path(name).absolute().as_uri(), [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)
        assert [url for url in asked if not url.startswith("data:")] == [address]
        assert complaints == []
        assert page.evaluate("[...document.images].every(i => i.naturalWidth > 500 && i.alt)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        return page

    return open_page


def test_the_page_has_the_verdict_the_advice_and_the_pictures(program, people, show):
    line = "realize people.csv --label site --scheme soft-supcon --temperature 0.5 --report r.html"
    found, page = program.json(line), show("r.html")
    assert page.locator(".verdict strong").inner_text() == "The objective is inconsistent"
    assert "τ ≤ 0.325" in page.locator(".verdict").inner_text()
    assert len(found["advice"]) == 3
    assert all(
        remedy["text"] in page.locator(".verdict").inner_text() for remedy in found["advice"]
    )
    assert page.locator(".verdict code").inner_text() == found["suggestion"]
    assert f"{found['loss']:.4f}" in page.locator("table").first.inner_text()
    assert page.locator("img").count() == 2


@pytest.mark.slow
def test_a_comparison_adds_the_blame(program, people, show):
    program.text("realize people.csv --label age --scheme y-aware --sigma 20 --dim 3 --out g.npz")
    np.save("z.npy", np.c_[people.age - 50, np.full(24, 30)])
    found, page = program.json("compare z.npy g.npz --report r.html"), show("r.html")
    row = page.locator("tr", has_text="due to the encoder").inner_text()
    assert f"{found['excess']:.4f}" in row
    assert page.locator(".verdict p").first.inner_text() == found["diagnosis"].split("\n")[0]
    assert page.locator("table").first.inner_text().split()[0] == "mae"
    assert page.locator("img").count() == 3


@pytest.mark.slow
def test_a_held_out_set_leads_the_page_and_a_harmless_objective_gets_one_line(
    program, people, show
):
    program.text("realize people.csv --label site --scheme supcon --out g.npz")
    Z = np.eye(3)[people.site.factorize()[0]]
    np.save("z.npy", Z)
    np.save("unseen.npy", Z[::-1])
    program.text("compare z.npy g.npz --held-out unseen.npy people.csv --report r.html")
    page = show("r.html")
    assert page.locator(".verdict strong").all_inner_texts() == ["Generalisation is the limit"]
    assert page.locator("p").last.inner_text().endswith("so it is not what limits the model.")
    drawn = {image.get_attribute("alt") for image in page.locator("img").all()}
    assert drawn >= {
        "Training beside held-out samples",
        "The excess by class size",
        "The cosines between class means",
    }


@pytest.mark.slow
def test_labels_and_names_stay_text(program, show):
    name, column = "<b>&amp;.csv", "<i>$y"
    pd.DataFrame({column: HOSTILE * 3 + ["<u>lone"]}).to_csv(name)
    program.text(["realize", name, "--label", column, "--scheme", "supcon", "--out", "<g>.npz"])
    np.save("z.npy", np.random.default_rng(0).normal(size=(13, 5)))
    for line, title in (
        (["realize", name, "--label", column, "--scheme", "supcon"], name),
        (["compare", "z.npy", "<g>.npz"], "z.npy against <g>.npz"),
    ):
        program.text([*line, "--report", "r.html"])
        page = show("r.html")
        assert page.title() == f"{title}: saturated"
        assert set(HOSTILE) <= set(page.locator("td").all_inner_texts())
        assert page.locator("script, b, i, u, g, td img").count() == 0
        assert "Glyph" not in program.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        "--label sex,site --scheme supcon --metric euclidean",
        "--label age --scheme y-aware --metric euclidean",
        "--label age,sex --scheme y-aware --sigma 9 --kernel epanechnikov --dim 2",
        "--label one --scheme supcon",
    ],
)
def test_every_kind_of_geometry_has_its_pages(options, program, people, show):
    people.assign(one="same").to_csv("people.csv")
    found = program.json(f"realize people.csv {options} --out g.npz --report r.html")
    assert found["verdict"] in show("r.html").title()
    np.save("z.npy", np.ones((24, 1)))
    assert program.json("compare z.npy g.npz --report r.html")["notes"][1:] == []
    assert show("r.html").locator("img").count() >= 2


@pytest.mark.slow
def test_scores_lead_to_advice_and_then_to_the_texts_of_the_worst_queries(program, show):
    ids = [*"abcd"]
    pd.DataFrame({"query": ids, "document": ids}).to_csv("qrels.csv", index=False)
    pd.DataFrame({"id": ids, "text": HOSTILE}).to_csv("texts.csv", index=False)
    for name, points in ("old.csv", np.eye(4)[::-1]), ("new.csv", np.eye(4)[[0, 1, 3, 2]]):
        pd.DataFrame(points, pd.Index(ids, name="id")).add_prefix("z").to_csv(name)
    pd.DataFrame(np.eye(4), pd.Index(ids, name="id")).add_prefix("z").to_csv("d.csv")
    rest = "qrels.csv --scheme two-tower --texts texts.csv --texts texts.csv --report r.html"
    found, page = program.json(f"evaluate old.csv d.csv {rest}"), show("r.html")
    assert f"{found['scores']['ndcg@10']:.4f}" in page.locator("table").first.inner_text()
    assert page.locator(".verdict strong").inner_text() == "What to do"
    assert all(text in page.locator("table").last.inner_text() for text in HOSTILE)
    assert page.locator("script, td img").count() == 0
    program.text(["leaderboard", *f"old.csv d.csv new.csv d.csv {rest}".split(), "--names=$a$,<b>"])
    page = show("r.html")
    assert page.locator("table").nth(1).locator("th").all_inner_texts()[1:3] == ["$a$", "<b>"]
    assert (page.locator("img").count(), page.locator("b").count()) == (1, 0)


@pytest.mark.slow
def test_a_head_has_its_scores_and_its_curves(program, people, show):
    np.save("x.npy", np.c_[people.sex, 9 * np.random.default_rng(0).normal(size=(24, 2))])
    found = program.json("head x.npy people.csv --label sex --scheme supcon --report r.html")
    page = show("r.html")
    assert f"{found['changes'][0]['after']:.4f}" in page.locator("table").first.inner_text()
    assert page.locator("img").count() == 1


@pytest.mark.slow
def test_an_audit_shows_labels_and_texts_as_text(program, show):
    truth = np.arange(80) % 4
    labels = np.array(HOSTILE)[[1, *truth[1:]]]
    pd.DataFrame({"id": [f"s{k}" for k in range(80)], "y": labels, "text": labels}).to_csv("y.csv")
    np.save("x.npy", np.eye(6)[truth] + 0.1 * np.random.default_rng(0).normal(size=(80, 6)))
    program.text("audit x.npy y.csv --label y --scheme supcon --texts y.csv --report r.html")
    page = show("r.html")
    assert page.locator("td").all_inner_texts()[:3] == [f"s0: {HOSTILE[1]}", *HOSTILE[1::-1]]
    assert (page.locator("img").count(), page.locator("script").count()) == (1, 0)
