"""From stored rows to tables, figures and a page."""
