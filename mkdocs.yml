site_name: Triton, Measured
site_description: Learn Triton GPU programming from kernels that were run, checked and timed.
site_url: !ENV [SITE_URL, ""]
repo_url: !ENV [REPO_URL, ""]
copyright: Text and code under the MIT licence.

nav:
  - Home: index.md
  - Course:
      - start/getting-started.md
      - course # stands for the parts below, each with the lessons that name it
  - Kernels:
      - kernels/index.md
      - reference/models.md
  - Pitfalls:
      - pitfalls/index.md
      - pitfalls/wrong-results.md
      - pitfalls/slow-kernels.md
      - pitfalls/errors.md
  - Practice:
      - practice/playground.md
      - Exercises:
          - The exercises: practice/exercises.md
          - Vectors and masks: practice/exercises-vectors.md
          - Strides and tiles: practice/exercises-tiles.md
          - Reductions and atomics: practice/exercises-reductions.md
          - Softmax to attention: practice/exercises-attention.md
          - Scans and selection: practice/exercises-scans.md
          - Rounding, stencils and budgets: practice/exercises-budgets.md
          - States: practice/exercises-states.md
          - Experts: practice/exercises-experts.md
          - Serving: practice/exercises-serving.md
      - practice/labs/index.md
      - practice/labs/first-kernel.ipynb
      - practice/labs/debugging.ipynb
      - practice/labs/tuning.ipynb
      - practice/check.md
      - practice/testing.md
      - practice/interview.md
  - Reference:
      - reference/primitives.md
      - reference/cuda-phrase-book.md
      - reference/cheat-sheet.md
      - reference/glossary.md
      - reference/versions.md
      - start/how-we-measure.md
      - reference/directives.md

extra:
  parts:
    The programming model: Who does what, and a first kernel.
    Reductions and fusion: Combining values, and why one kernel beats five.
    Compiling and tuning: What your code becomes, and how to reach cuBLAS.
    Judging a kernel: Is it fast, is it right, and was it worth writing?
    Kernels for training: Backward passes, and the fusions that save time and memory.
    Attention: From stored scores to FlashAttention, and on into Gluon.
    Matmul beyond cuBLAS: Real shapes, epilogues, experts, and fewer bits.
    Beyond rows and tiles: Scans, sampling, an optimizer and convolution.
    All together: Our kernels run a real model, and train one.
    Production kernels: Experts, linear attention, serving, and other people's code.

# Pages embed these files, so they are not published by themselves.
exclude_docs: |
  /practice/drivers/
  /practice/exercises/

theme:
  name: material
  custom_dir: docs/.theme
  font: false # system fonts: the site makes no third-party request
  logo: assets/logo.svg
  favicon: assets/logo.svg
  features:
    - content.code.copy
    - navigation.footer
    - navigation.tabs
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: custom
      accent: custom
      toggle:
        icon: material/weather-night
        name: Switch to the dark theme
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: custom
      accent: custom
      toggle:
        icon: material/white-balance-sunny
        name: Switch to the light theme

extra_css:
  - assets/palette.css
  - assets/theme.css
  - assets/home.css
  - assets/listings.css
  - assets/tables.css
  - assets/charts.css
  - assets/gallery.css
  - assets/evidence.css
  - assets/traces.css
  - assets/compiler.css
  - assets/ownership.css
  - assets/hardware.css
  - assets/quiz.css
  - assets/glossary.css
  - assets/experiments.css
  - assets/pitfalls.css
  - assets/reference.css
  - assets/runner.css
  - assets/labs.css
  - assets/exercises.css
  - assets/print.css

extra_javascript:
  - assets/accessibility.js
  - path: assets/search.js
    type: module
  - assets/charts.js
  - assets/traces.js
  - assets/runner-files.js # made by the build
  - assets/runner.js
  - assets/drafts-store.js
  - assets/drafts.js
  - assets/exercises.js
  - assets/compiler.js
  - assets/ownership.js
  - assets/glossary.js

hooks:
  - docs/.theme/hooks.py # also watches snippets/ and results/ for live reload
  - docs/.theme/notebook_hooks.py
  - docs/.theme/search_hooks.py

plugins:
  - mkdocs-jupyter:
      include: [practice/labs/*.ipynb]
      ignore: ["*.md"] # or it opens each page, to see whether that is a notebook
      execute: false # the tests do
      allow_errors: false
      cache: false
      toc_depth: 3
  - search:
      separator: '[\s\-_,:!=\[\]()"`/]+|\.(?!\d)|&[lg]t;' # so that "load" finds tl.load(…)

markdown_extensions:
  - abbr
  - admonition
  - attr_list
  - def_list
  - footnotes
  - md_in_html
  - smarty:
      smart_dashes: false
  - tables
  - toc:
      permalink: true
      permalink_title: Link to this section
      toc_depth: 3
  - pymdownx.details
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.tabbed:
      alternate_style: true
  - triton_measured.pages.extension:
      root: !relative $config_dir

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
