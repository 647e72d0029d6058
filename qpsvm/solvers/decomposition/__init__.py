"""The working-set loop, which hands blocks of the dual to any solver."""
