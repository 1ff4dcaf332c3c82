name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  binaries:
    needs: test
    strategy:
      matrix:
        include:
          - { os: ubuntu-22.04, name: linux-x86_64 }
          - { os: ubuntu-22.04-arm, name: linux-aarch64 }
          - { os: macos-15, name: macos-aarch64 }
          - { os: macos-15-intel, name: macos-x86_64 }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: PyO3/maturin-action@v1
        with: { args: --release --out dist, manylinux: "2_28" }
      - uses: actions/setup-python@v6
        with: { python-version: "3.10" }
      - name: Install the wheel, check its version against the tag, and run the sample
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          cd "$RUNNER_TEMP"
          venv/bin/pip install "$GITHUB_WORKSPACE"/dist/*.whl
          test "$(venv/bin/memsweep --version)" = "memsweep ${GITHUB_REF_NAME#v}"
          venv/bin/python -c 'import memsweep; assert memsweep.run().complete'
      - run: tar -czf "memsweep-$GITHUB_REF_NAME-${{ matrix.name }}.tar.gz" LICENSE -C "$RUNNER_TEMP/venv/bin" memsweep
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.name }}
          path: memsweep-*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.name }}
          path: dist/*.whl

  pypi:
    needs: publish
    if: vars.PUBLISH_TO_PYPI == 'true'
    runs-on: ubuntu-24.04
    permissions: { id-token: write }
    steps:
      - uses: actions/download-artifact@v5
        with: { pattern: wheel-*, path: dist, merge-multiple: true }
      - uses: pypa/gh-action-pypi-publish@release/v1

  publish:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions: { contents: write }
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v5
        with: { persist-credentials: false }
      - uses: actions/download-artifact@v5
        with: { path: release, merge-multiple: true }
      - uses: azure/setup-helm@v4
      - name: Push the images and the chart
        env:
          USERNAME: ${{ vars.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          image="${REGISTRY:?set the variable REGISTRY}/${GITHUB_REPOSITORY,,}" version="${GITHUB_REF_NAME#v}"
          docker login "$REGISTRY" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          docker build --file deploy/Dockerfile --tag "$image:$version" .
          docker build --file deploy/Dockerfile --tag "$image:$version-runtimes" --target runtimes .
          docker push --all-tags "$image"
          sed --in-place "s|^  repository: memsweep$|  repository: $image|" helm/values.yaml
          helm package helm --destination release
          helm push release/memsweep-*.tgz "oci://${image%/*}/charts"
      - name: Publish the release
        working-directory: release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum memsweep-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --generate-notes ./*
