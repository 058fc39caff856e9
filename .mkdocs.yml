site_name: skcal
docs_dir: docs
nav:
  - index.md
  - choosing.md
  - rows.md
  - utility-calibration.md
  - multi-distribution.md
  - scorers.md
  - reports.md
  - migrating.md
  - benchmarks.md
  - benchmarks-minmax.md
  - limits.md
  - architecture.md
  - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
