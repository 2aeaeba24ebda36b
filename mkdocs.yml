# The manual as a site: `make docs`. Its pages keep their paths in the repository; see docs/site/pages.py.
site_name: ddcopt
site_description: How far from optimal is a placement heuristic on a disaggregated data centre?
docs_dir: docs/site
exclude_docs: "*.py\n__pycache__/"
use_directory_urls: false
hooks: [docs/site/pages.py, docs/site/mathematics.py]
watch: [docs, models, notebooks, README.md]
extra_css: [style.css]
extra_javascript: [{path: mathjax.js, defer: true}]
extra: {generator: false}

# A page of docs/ or models/ that is missing here is added to the end of "Guides" or "Formulations".
nav:
  - Start:
      - Overview: README.md
      - docs/tutorial.md
      - docs/glossary.md
  - Guides:
      - docs/problem.md
      - docs/importing.md
      - docs/hardware.md
      - docs/logs.md
      - docs/generators.md
      - instances/README.md
      - docs/methods.md
      - docs/objectives.md
      - docs/waiting.md
      - docs/gangs.md
      - docs/solvers.md
      - docs/extending.md
      - docs/policies.md
      - docs/guided.md
      - docs/studies.md
      - docs/bench.md
      - docs/trade-offs.md
      - docs/sizing.md
      - docs/simulator.md
      - docs/blocking.md
      - docs/worst-cases.md
      - docs/papers.md
  - Formulations:
      - models/README.md
      - models/cpsat.md
      - models/time-indexed.md
      - models/continuous-time.md
      - models/admission.md
      - models/bounds.md
      - models/branch-and-bound.md
      - models/price-tree.md
      - models/objectives.md
      - models/sizing.md
      - models/sat.md
  - Course:
      - notebooks/README.md
  - Reference:
      - docs/public.md
      - CHANGELOG.md
      - docs/performance.md
      - docs/contributing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # nothing is fetched, when building or when reading
  features: [navigation.tabs, navigation.top, content.code.copy, search.highlight]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            filters: ["!^_", "!^model_", "!^misplaced$", "^__call__$"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.highlight
  - pymdownx.arithmatex: {generic: true}
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # as on GitHub
