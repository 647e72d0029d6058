"""A study's TOML spec, checked and expanded into problems and contestants."""
