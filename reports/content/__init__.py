"""What the report says, as blocks that the PDF and the HTML template both lay out."""
