from html.parser import HTMLParser

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from expert_env.reporting.html import Page


class PageParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags = []
        self.texts = []

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def render_and_parse(text, path):
    page = Page(text)
    page.add_section(text, text)
    page.add_list([text])
    page.add_code(text)
    with page.add_details(text):
        page.add_table(pd.DataFrame({text: [text]}))
    page.add_tiles([], {text: "red"}, [text])
    page.save(path)
    parser = PageParser()
    parser.feed(path.read_text("utf-8"))
    return parser


@given(
    fragments=st.lists(
        st.sampled_from(["<script>", "</title>", "<!--", "&amp;", '"', "'", "{{}}", "é"]), min_size=1
    )
)
def test_text_is_never_parsed_as_markup(tmp_path_factory, fragments):
    path = tmp_path_factory.getbasetemp() / "page.html"
    text = "".join(fragments)
    parsed = render_and_parse(text, path)
    assert parsed.tags == render_and_parse("plain", path).tags
    assert parsed.texts.count(text) == 11
