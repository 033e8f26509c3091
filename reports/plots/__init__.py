"""Draws a record's plots as SVG, which the PDF and the HTML report share."""
