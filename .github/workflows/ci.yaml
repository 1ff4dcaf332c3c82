name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      # The datasets and goldens that tests read are not in this repository.
      - name: Fetch the shared test material
        env:
          ARCHIVE: ${{ vars.SHARED_ARCHIVE }}
        run: |
          mkdir ../shared
          curl --fail --silent --show-error --location "${ARCHIVE:?set the variable SHARED_ARCHIVE}" |
            tar --extract --gzip --directory ../shared
      - uses: mamba-org/setup-micromamba@v2
        with: { init-shell: none }
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run
