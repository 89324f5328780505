"""Reads the text of the HTML reports."""

import html
import re


def read_report_text(path):
    """Return the text of the page at `path`, with a line for each block element."""
    markup = path.read_text("utf-8").partition("<main>")[2]
    markup = re.sub(r"</(h\d|p|pre|tr|dt|dd)>", "\n", markup)
    markup = re.sub(r"</t[hd]>|(?<! )<small>", " ", markup)
    return html.unescape(re.sub("<[^>]*>", "", markup))
