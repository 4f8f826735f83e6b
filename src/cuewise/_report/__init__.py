"""An HTML page from plain values. It knows no analysis."""
