"""Methods for explicit features, which keep w and never form K."""
