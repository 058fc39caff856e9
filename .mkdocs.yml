site_name: skcal
docs_dir: docs
exclude_docs: see_also.py
nav:
  - index.md
  - wrapper.md
  - choosing.md
  - rows.md
  - inputs.md
  - network-outputs.md
  - utility-calibration.md
  - deciding.md
  - scorers.md
  - reports.md
  - fairness.md
  - segments.md
  - multicalibration.md
  - multi-distribution.md
  - validation.md
  - serving.md
  - deployment.md
  - migrating.md
  - benchmarks.md
  - benchmarks-wrapper.md
  - benchmarks-patching.md
  - benchmarks-decisions.md
  - benchmarks-minmax.md
  - benchmarks-coverage.md
  - limits.md
  - changelog.md
  - architecture.md
  - api.md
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
