"""Cards, on which a person hears a recording and labels it, and the pages that hold them."""

import base64
import functools
import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from ascnet.pipelines.corpora.corpus import Recording
from ascnet.pipelines.support.storage import digest_of
from ascnet.report.excerpts import Excerpt


@dataclass(frozen=True)
class Card:
    title: str
    recording: Recording | None  # without one, the card cannot be labelled
    excerpt: Excerpt
    label: str = ""  # the one that it has
    proposed: str = ""  # the model's
    remark: str = ""

    def for_script(self, with_group: bool) -> dict[str, Any] | None:
        """Its cells in the saved manifest, and the key under which a browser keeps its answer."""
        if not (recording := self.recording):
            return None
        is_whole = not recording.start_s and recording.end_s is None
        cells = {
            "filename": os.path.abspath(recording.path),
            "start": "" if is_whole else round(recording.start_s, 6),
            "end": "" if recording.end_s is None else round(recording.end_s, 6),
        } | ({"group": recording.group} if with_group else {})
        key = digest_of([cells, self.label, self.excerpt.digest])
        return {"key": key, "cells": cells, "label": self.label, "proposed": self.proposed}


def render(
    template: str,
    cards: Sequence[Card],
    classes: Sequence[str],
    with_groups: bool = False,
    **values: Any,
) -> str:
    """A page that may run our script and no other, and load files but nothing from a network."""
    script = (resources.files("ascnet.report") / "labelling.js").read_text("utf-8")
    return (
        _templates()
        .get_template(template)
        .render(
            cards=cards,
            work={"classes": classes, "cards": [card.for_script(with_groups) for card in cards]},
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            **values,
        )
    )


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ascnet.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["zip"] = zip
    templates.filters |= {
        "percent": lambda share: f"{100 * share:.1f}",
        "loss": lambda value: "" if value is None else f"{value:.3f}",
        "millions": lambda count: f"{count / 1e6:,.2f} M",
    }
    return templates
