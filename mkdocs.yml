site_name: spectrank
use_directory_urls: false  # So that it can be read straight from the disk.
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {warnings: false}
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Start: [index.md, choosing.md, migrating.md]
  - Tables: [guide.md, kinds.md, rules.md, losses.md, series.md, panels.md, imputation.md, report.md, default.md]
  - Logs: [ratings.md, ranking.md]
  - Tensors and measurements: [tensors.md, sensing.md, robust.md, solver.md, mirror.md, extending.md]
  - Command line: [commands.md, files.md]
  - Deploy: [models.md, running.md, cluster.md, gpu.md]
  - Reference: [api.md, benchmarks.md, mathematics.md, papers.md, bibliography.md, development.md]
