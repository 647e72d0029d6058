# `mkdocs build` writes the manual to site/, and `mkdocs serve` shows it while you edit.
site_name: qpsvm
strict: true
use_directory_urls: false
hooks: [docs/site/hooks.py]
validation:
  anchors: warn
  absolute_links: warn
  unrecognized_links: warn
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
plugins: [search]
extra_css: [docs/site/style.css]
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
nav:
  - Home: README.md
  - Guide:
      - docs/guide/compare.md
      - docs/guide/tune.md
      - docs/guide/change.md
      - docs/guide/recipes.md
      - docs/guide/mark.md
  - Learn:
      - docs/mathematics.md
      - docs/examples/four-points.md
      - docs/examples/cvxpy.md
      - docs/examples/primal-dual-kkt.md
      - docs/examples/kernels.md
      - docs/examples/choosing-c.md
      - docs/examples/inside-smo.md
      - docs/examples/your-own-solver.md
  - Reference:
      - docs/api.md
      - Every Python name: docs/python-names.md
      - docs/command-line.md
      - Every option: docs/options.md
      - docs/formats.md
      - docs/machines.md
      - docs/constraints.md
      - docs/certificate.md
      - docs/solvers.md
      - docs/estimators.md
      - docs/tuning.md
      - docs/experiments.md
  - Project:
      - docs/performance.md
      - Studies and reliability: experiments/README.md
      - docs/architecture.md
      - CHANGELOG.md
