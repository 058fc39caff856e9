site_name: skcal
docs_dir: docs
exclude_docs: see_also.py
validation:
  anchors: warn
nav:
  - Start:
      - index.md
      - which-call.md
      - migrating.md
  - Guide:
      - wrapper.md
      - choosing.md
      - network-outputs.md
      - rows.md
      - utility-calibration.md
      - selecting.md
      - deciding.md
      - validation.md
      - plots.md
      - fairness.md
      - segments.md
      - multicalibration.md
      - multi-distribution.md
      - serving.md
      - deployment.md
  - Benchmarks:
      - benchmarks.md
      - benchmarks-wrapper.md
      - benchmarks-decisions.md
      - benchmarks-fairness.md
      - benchmarks-maps.md
      - benchmarks-coverage.md
      - benchmarks-deployment.md
      - benchmarks-speed.md
  - Reference:
      - api.md
      - api-more.md
      - api-specialised.md
      - inputs.md
      - limits.md
      - methods.md
      - methods-audits.md
      - methods-minmax.md
      - changelog.md
      - architecture.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/see_also.py]
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
