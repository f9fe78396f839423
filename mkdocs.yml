site_name: Mercer
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/hooks.py]
exclude_docs: "*.py"

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # Anchors are then those of GitHub.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      execute: !ENV [RUN_NOTEBOOKS, true]
      allow_errors: false
      cache: false
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false
            extensions: [docs/hooks.py, griffe_inherited_docstrings]
            filters: ["!^_"]
            merge_init_into_class: true
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - install.md
      - choosing.md
  - Gaussian processes:
      - gp.md
      - fitting.md
      - likelihoods.md
      - time-series.md
      - spatial.md
      - loops.md
  - Kernels and losses:
      - kernels.md
      - matrices.md
      - losses.md
  - With other software:
      - frameworks.md
      - gpu.md
      - ecosystem.md
      - go.md
      - migrating-mlkernels.md
      - migrating-uqpy.md
  - Notebooks:
      - notebooks/algebra.ipynb
      - notebooks/mauna-loa.ipynb
      - notebooks/map.ipynb
      - notebooks/bayesian-optimisation.ipynb
      - notebooks/bayesian-network.ipynb
  - API reference:
      - reference/kernels.md
      - reference/gp.md
      - reference/matrices.md
      - reference/losses.md
      - reference/adapters.md
  - About:
      - performance.md
      - accuracy.md
      - format.md
      - architecture.md
      - changelog.md
