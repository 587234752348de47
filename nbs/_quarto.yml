# `python -m sar_nb.app.site.build` renders an executed copy of this folder, and adds the sidebar's Internals.
project:
  type: website

format:
  html:
    theme: [default, styles.scss]
    toc: true
    html-math-method: mathml
    highlight-style: github
    code-overflow: scroll
    format-links: false
    grid:
      sidebar-width: 250px
      body-width: 920px
      margin-width: 210px

website:
  title: sar_nb
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 2
    contents:
      - section: Chapters
        contents:
          - 01_data.ipynb
          - 02_rasterization.ipynb
          - 03_constraints.ipynb
          - 04_pix2pix.ipynb
          - 05_diffusion.ipynb
          - 06_cleaning.ipynb
          - 07_quality.ipynb
          - 08_ablations.ipynb
          - 09_recipe.ipynb
          - 10_explore.ipynb
      - section: Guides
        contents:
          - guides/start.ipynb
          - guides/detector.ipynb
          - guides/own_data.ipynb
          - guides/own_detector.ipynb
          - guides/runs.ipynb
          - guides/sweeps.ipynb
          - guides/scaling.ipynb
          - guides/public_data.ipynb
          - guides/contributing.ipynb
      - section: Reference
        contents:
          - guides/results.ipynb
          - guides/api.ipynb
          - guides/parameters.ipynb
          - guides/formats.ipynb
          - guides/limits.ipynb
          - guides/paper.ipynb
