"""Reading what a page offers for labelling."""

import json
import re


def cards_of(page):
    """Each card's cells in the saved manifest, with its `label` and `proposed`."""
    work = json.loads(re.search("data-work='(.*)'", page.read_text())[1])
    return [card | card["cells"] for card in work["cards"] if card]
