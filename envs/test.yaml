# R packages that the tests use as references and as sources of real cohorts.
channels:
  - conda-forge
dependencies:
  - r-mgcv=1.9_4
  - r-riskregression=2026.03.11
  - r-survival=3.8_12
