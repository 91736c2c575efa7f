"""Puts the page together."""

from __future__ import annotations

import base64
import gzip
from datetime import timedelta

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.graph.coverage import caveats
from lineage_miner.graph.names import Node
from lineage_miner.graph.timeline import Timeline
from lineage_miner.reports import passport
from lineage_miner.reports.explorer.contents import Contents
from lineage_miner.reports.explorer.extent import all_assets, check_size, extent
from lineage_miner.reports.pages import Page

_SCRIPTS = "elements lineage scene layout viewport canvas panel search slider main".split()


def as_html(inquiry: Inquiry, start: Node | None, depth: int | None, hints: bool) -> tuple[str, str | None]:
    """The page; and, if it holds only part of the store, a sentence that says so."""
    store, moment = inquiry.store, inquiry.moment
    known = all_assets(store, moment)
    if start is None:
        check_size(known)  # before the slow part
    timeline = Timeline(store, moment)
    assets, cut = extent(store, known, timeline.links, start and start.asset, depth)
    data = b"".join(line + b"\n" for line in Contents(inquiry, timeline, assets).lines(start))
    page, published = Page(__package__), store.published
    html = page.render(
        "explorer.html",
        style=Page(passport.__name__).part("cells.css") + page.part("style.css"),
        scripts=[_dagre(page), *(page.part(f"{name}.js") for name in _SCRIPTS)],
        data=base64.b64encode(gzip.compress(data, 6, mtime=0)).decode(),
        name=start and str(start),
        assets=len(assets),
        hints=hints,
        cut=cut,
        caveats=caveats(store, moment),
        version=published["version"],
        understood=published["statements"] - published["statements_with_gaps"],
        total=published["statements"],
        last_day=timeline.days.first + timedelta(len(timeline.days) - 1),
    )
    return html, cut


def _dagre(page: Page) -> str:
    """With its licence, and without the comments that point to files beside it."""
    code = page.part("dagre/dagre.min.js").partition("\n/*! For license")[0]
    return f"/* dagre and graphlib\n\n{page.part('dagre/LICENSE')}*/\n{code}"
