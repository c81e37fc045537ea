site_name: cl_geometry
site_description: The geometry that a contrastive loss asks for
use_directory_urls: false
strict: true
theme:
  name: mkdocs
  highlightjs: false # which would be loaded from the network
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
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
      - choosing.md
      - theory.md
  - Train:
      - losses.md
      - migrating.md
      - training.md
      - data.md
  - Results:
      - experiments.md
      - recommenders.md
      - identifiability.md
      - benchmarks.md
  - Reference:
      - api.md
      - your-files.md
      - file-format.md
      - limits.md
      - architecture.md
