site_name: smoothaccessor
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false}
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
markdown_extensions: [tables, pymdownx.superfences]
nav:
  - Start: index.md
  - Guides:
      - guides/choosing.md
      - guides/time-series.md
      - guides/regression.md
      - guides/climate.md
      - guides/data.md
      - guides/queries.md
      - guides/models.md
      - guides/large-data.md
  - Methods:
      - methods/trend.md
      - methods/seasonal.md
      - methods/additive.md
      - methods/spline.md
      - methods/whittaker.md
      - methods/pspline.md
      - methods/least-squares.md
      - methods/kernel.md
      - methods/loess.md
      - methods/surfaces.md
      - methods/kernel-ridge.md
      - methods/mars.md
      - methods/noise.md
  - equivalents.md
  - reference.md
  - format.md
  - performance.md
  - architecture.md
