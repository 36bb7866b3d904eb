site_name: lesion_agreement
use_directory_urls: false # so that site/ opens from disk
theme:
  name: readthedocs
  highlightjs: false # it would be fetched from another site
extra_css: [site.css]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - tutorial.md
  - annotate.md
  - How to:
      - data.md
      - review.md
      - training.md
      - analysis.md
      - prediction.md
      - extending.md
      - clusters.md
      - less_is_more.md
      - recod.md
  - Background:
      - methods.md
      - results.md
      - speed.md
      - architecture.md
  - Reference:
      - keys.md
      - python.md
      - formats.md
