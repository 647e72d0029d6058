"""Anyone's answer: its certificate, a verdict, and the usual mistake behind it."""
