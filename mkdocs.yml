site_name: cupid-jax
site_description: Ask a trained model how sure it is, and why, without retraining it.
use_directory_urls: false  # The built site then opens from disk.

nav:
  - Start: index.md
  - Glossary: glossary.md
  - How to split rows: rows.md
  - Large data and devices: scale.md
  - Monitoring: monitoring.md
  - CUPID:
      - Guide: cupid.md
      - Kinds of classifier: classifiers.md
      - Deferral: deferral.md
      - Splitting a model: splitting.md
      - PyTorch models: pytorch.md
      - Serving: serving.md
      - Theory: theory.md
  - HetGP:
      - Guide: hetgp.md
      - Series: series.md
      - Tables and scikit-learn: tables.md
  - Results:
      - Measured figures: results/index.md
      - The papers' claims: claims.md
      - Running the benchmarks: benchmarks.md
      - Data: data.md
  - Reference:
      - cupid_jax: api/cupid_jax.md
      - hetgp_jax: api/hetgp_jax.md
      - uq_jax: api/uq_jax.md
      - Metrics and reports: metrics.md
      - Saved fits: formats.md
  - Project:
      - Architecture: architecture.md
      - Contributing: contributing.md
      - Credits: credits.md

# These pages are generated, and results/index.md lists them.
not_in_nav: /results/*.md

validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false  # Arguments that go together share a line.
              warn_missing_types: false
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_root_heading: true
            show_source: false
