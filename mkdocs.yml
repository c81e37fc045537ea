site_name: cl_geometry
site_description: The geometry that a contrastive loss asks for
use_directory_urls: false
strict: true
theme:
  name: material
  font: false # which would be loaded from the network
  features: [navigation.sections, navigation.footer, search.highlight]
  palette:
    primary: blue grey
extra_css: [manual.css]
hooks: [docs/hooks.py, docs/reference.py]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.arithmatex:
      generic: true
  - toc:
      permalink: true
      toc_depth: 2
plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false # it takes `user, item:` for one name
            docstring_section_style: list
            group_by_category: false
            line_length: 88
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
exclude_docs: |
  *.py
  __pycache__/
  templates/
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - Home: index.md
  - tutorial.md
  - How-to guides:
      - installing.md
      - guide.md
      - choosing.md
      - width.md
      - evaluate.md
      - head.md
      - audit.md
      - diagnose.md
      - two-towers.md
      - losses.md
      - pairs.md
      - recipes.md
      - migrating.md
      - training.md
  - Reference:
      - glossary.md
      - command-line.md
      - API:
          - cl_geometry: api.md
          - weights: api/weights.md
          - metrics: api/metrics.md
          - training: api/training.md
          - training.vision: api/vision.md
          - training.recommend: api/recommend.md
          - training.identify: api/identify.md
          - datasets: api/datasets.md
          - plot: api/plot.md
      - your-files.md
      - retrieval-files.md
      - file-format.md
      - data.md
      - limits.md
      - CHANGELOG.md
  - Theory:
      - theory.md
      - theory-two-towers.md
  - Results:
      - experiments.md
      - recommenders.md
      - identifiability.md
      - benchmarks.md
  - Contributing:
      - architecture.md
