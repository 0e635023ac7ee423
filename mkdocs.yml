site_name: plugboost
theme: readthedocs
extra_css: [style.css]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            separate_signature: true
            merge_init_into_class: true
nav:
  - index.md
  - getting-started.md
  - Using:
      - estimators.md
      - tables.md
      - losses.md
      - catalogue.md
      - mixing.md
      - wrappers.md
      - comparing.md
      - migrating.md
      - command-line.md
      - cluster.md
  - Shipping:
      - intervals.md
      - constraints.md
      - readable.md
      - explaining.md
      - model-files.md
      - onnx.md
  - Examples:
      - examples/demand.md
      - examples/claims.md
      - examples/intervals.md
  - Measured:
      - performance.md
      - accuracy.md
      - data.md
  - Extending:
      - publishing.md
      - families.md
      - extending.md
      - rounds.md
      - api.md
      - reference.md
      - contributing.md
