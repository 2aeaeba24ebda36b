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

# Every page of docs/ and models/ must be here. The notebooks and the reference are added by docs/site/pages.py.
nav:
  - Start:
      - Overview: README.md
      - docs/README.md
  - Learn:
      - docs/tutorial.md
      - docs/gaps.md
      - docs/papers.md
      - The course:
          - notebooks/README.md
  - Do a task:
      - Bring your workload:
          - docs/importing.md
          - docs/logs.md
          - docs/traces.md
          - docs/datacenters.md
          - docs/gangs.md
      - Find the optimum:
          - docs/methods.md
          - docs/checking.md
          - docs/objectives.md
          - docs/extending.md
          - docs/solvers.md
      - Measure a policy:
          - docs/own-policy.md
          - docs/studies.md
          - docs/orders.md
          - docs/waiting.md
          - docs/trade-offs.md
          - docs/simulator.md
          - docs/blocking.md
          - docs/worst-cases.md
      - Plan hardware:
          - docs/hardware.md
          - docs/sizing.md
      - Publish:
          - docs/bench.md
          - docs/sweeps.md
          - docs/reports.md
          - docs/figures.md
      - Contribute:
          - docs/records.md
          - docs/contributing.md
  - Look something up:
      - docs/glossary.md
      - docs/problem.md
      - docs/policies.md
      - docs/generators.md
      - instances/README.md
      - docs/performance.md
      - docs/public.md
      - CHANGELOG.md
  - Understand a model:
      - models/README.md
      - models/cpsat.md
      - models/time-indexed.md
      - models/continuous-time.md
      - models/objectives.md
      - models/admission.md
      - models/bounds.md
      - models/branch-and-bound.md
      - models/price-tree.md
      - models/sat.md
      - models/sizing.md
      - docs/guided.md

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
