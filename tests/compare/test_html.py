"""The page and the notebook's fragment."""

import re
from html.parser import HTMLParser
from itertools import combinations
from random import Random
from xml.etree import ElementTree

from isomorph.report.diff import Change
from isomorph.report.html import page
from isomorph.report.records import Box
from isomorph.report.svg import draw
from tests.compare.made_up import ROOT, change, diff_of, findings, fusion, side

BOXES = [
    Box("input", "x", "same"),
    Box("Relu", "t", "same", (0,)),
    Box("Neg", "u", "added", (1,)),
    Box("weight", "w", "same"),
    Box("Mul", "y", "same", (3, 2)),
]


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def rectangles(boxes):
    """Each box's title, with its left, top, right and bottom."""
    found = {}
    for group in ElementTree.fromstring(draw(boxes)).iter("g"):
        x, y, width, height = (int(group.find("rect").get(name)) for name in ("x", "y", "width", "height"))
        found[group.find("text").text] = x, y, x + width, y + height
    return found


def everywhere(text):
    boxes = [Box(text, text, "changed")]
    one = change(text, side(f"{text}«{text}»{text}", boxes=boxes, scope=(text + "!",)), subject=text)
    at = Change("added", None, ROOT.attr(text), text)
    return page(findings([one, at] * 150, [text], ignored=text), text, text) + page(
        findings([], verdict=text), "", ""
    )


def test_names_stay_text():
    name = "</title><img src=x>\"'&lt;"
    marked_up, plain = Parsed(everywhere(name)), Parsed(everywhere("plain"))
    assert (marked_up.tags, marked_up.attributes) == (plain.tags, plain.attributes)
    assert name in marked_up.texts


def test_control_characters_are_spelled_out_and_the_page_is_ascii():
    text = everywhere("名\u202e\x00\ud800")
    assert text.isascii()
    assert r"名\u202e\x00\ud800" in Parsed(text).texts


def test_the_page_loads_and_runs_nothing():
    text = page(findings([change("m", side(boxes=BOXES), side("«x» = 1"))]), "old.onnx", "new.onnx")
    parsed = Parsed(text)
    assert not {"script", "link", "img", "iframe"} & set(parsed.tags)
    assert not {"src", "href"} & parsed.attributes
    assert not re.search(r"url\(|@import|https?:", text)
    assert '<mark class="iso-added">x</mark> = 1' in text


def test_the_fragment_styles_only_itself():
    style, body = diff_of([change("m")])._repr_html_().removeprefix("<style>").split("</style>")
    selectors = [s.strip() for rule in re.findall(r"([^{}]+)\{", style) for s in rule.split(",")]
    assert selectors
    assert all(selector.startswith(".isomorph") for selector in selectors)
    assert body.startswith('<div class="isomorph ')


def test_same_and_groups():
    assert "same" in Parsed(page(findings([]), "a", "b")).texts
    parsed = Parsed(page(findings(fusion(0) + fusion(1)), "a", "b"))
    assert parsed.tags.count("details") == 1
    assert "(2 times, the first shown)" in parsed.texts


def test_thousands_of_changes_make_a_small_page():
    text = page(findings([change("m" * 10_000, side(boxes=BOXES), side(boxes=BOXES))] * 5000), "a", "b")
    assert len(text) < 1_000_000
    assert "4,800 more changes not listed" in text


def test_a_weight_stands_just_above_its_user_and_operands_keep_their_order():
    at = rectangles(BOXES)
    assert at["input"][1] < at["Relu"][1] < at["Neg"][1] == at["weight"][1] < at["Mul"][1]
    assert at["weight"][2] < at["Neg"][0]


def test_values_flow_downward_and_boxes_never_overlap():
    for seed in range(60):
        rng = Random(seed)
        order = rng.sample(range(12), 12)
        inputs = {at: rng.choices(order[:i], k=rng.randint(0, min(i, 3))) for i, at in enumerate(order)}
        at = rectangles([Box(str(i), "n" * rng.randrange(60), "same", tuple(inputs[i])) for i in range(12)])
        assert all(at[str(source)][3] < at[str(user)][1] for user in inputs for source in inputs[user])
        for a, b in combinations(at.values(), 2):
            assert a[1] != b[1] or a[2] < b[0] or b[2] < a[0]


def test_a_cycle_is_drawn():
    assert set(rectangles([Box("f", "", "same", (1, 0)), Box("g", "", "same", (0,))])) == {"f", "g"}


def test_a_large_drawing_keeps_what_changed():
    drawing = draw([Box("n", "", "same")] * 999 + [Box("Concat", "", "changed", tuple(range(999)))])
    assert drawing.count("<rect") == 40
    assert ">Concat<" in drawing
    assert "960 more nodes not drawn" in drawing


def test_names_shrink_until_a_drawing_fits():
    boxes = [Box("MatMul", f"/encoder/layer.0/attention/self/output_{i}", "same") for i in range(4)]
    svg = ElementTree.fromstring(draw(boxes)).find("svg")
    assert int(svg.get("width")) <= 680
    assert [text.text for text in svg.iter("text")][-1] == "...ion/self/output_3"
    assert [title.text for title in svg.iter("title")][-1] == f"MatMul {boxes[-1].detail}"
