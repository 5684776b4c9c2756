# These call the pinned tools of .venv/, which `make lint` installs.
repos:
  - repo: local
    hooks:
      - id: format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi]
      - id: lint
        name: make lint
        entry: make --silent lint
        language: system
        pass_filenames: false
        files: (\.pyi?|\.smk|Snakefile|pyproject\.toml)$
