name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        python-version: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python-version }}
          cache: pip
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models-${{ hashFiles('src/taxograft/encoders/hub.py') }}
      # The runner already has Chrome, Firefox, curl and npm.
      - run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends wordnet-base libreoffice-calc
          sudo ln -s "$(command -v firefox)" /usr/local/bin/firefox-esr
      - run: python3 run.py test
