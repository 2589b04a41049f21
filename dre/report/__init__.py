"""The HTML report, and its plots for Python.

A chart is first described as plain numbers (`charts`). Templates draw it as SVG, so that the page needs no Matplotlib
and the browser sets its text. `figures` draws the same description with Matplotlib.
"""

from dre.report.page import render_report

__all__ = ["render_report"]
