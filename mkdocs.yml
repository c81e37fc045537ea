site_name: cl_geometry
site_description: The geometry that a contrastive loss asks for
use_directory_urls: false
strict: true
theme:
  name: mkdocs
  highlightjs: false # which would be loaded from the network
extra_css: [manual.css, highlight.css]
hooks: [docs/hooks.py, docs/reference.py]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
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
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - Home: index.md
  - Use:
      - installing.md
      - command-line.md
      - guide.md
      - diagnose.md
      - choosing.md
      - width.md
      - two-towers.md
      - theory.md
  - Train:
      - losses.md
      - migrating.md
      - recipes.md
      - training.md
      - data.md
  - Results:
      - experiments.md
      - recommenders.md
      - identifiability.md
      - benchmarks.md
  - API:
      - cl_geometry: api.md
      - api/weights.md
      - api/metrics.md
      - api/training.md
      - api/vision.md
      - api/recommend.md
      - api/identify.md
      - api/datasets.md
      - api/plot.md
  - Reference:
      - your-files.md
      - file-format.md
      - limits.md
      - architecture.md
      - CHANGELOG.md
