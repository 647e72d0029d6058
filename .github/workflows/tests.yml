name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # In a virtual environment, as the README has it: on Windows that changes how Python starts.
      - run: python -m venv .venv
      - name: Install, run the README's first command, and test
        shell: bash
        env:
          BIN: ${{ runner.os == 'Windows' && '.venv/Scripts' || '.venv/bin' }}
        run: |
          "$BIN/pip" install -e ".[test]"
          "$BIN/qpsvm" compare wdbc --scale standard
          "$BIN/pytest" -q -n auto
          "$BIN/pytest" -q -n auto -m slow

  # Adds lint, types, the oldest dependencies and the built wheel.
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
