# Publishes the binaries, the image and the chart for a tag such as v0.1.0. This workflow has been linted, and has never run.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions:
  contents: read
env:
  # The repository's variables name the registry, and its secret REGISTRY_PASSWORD lets REGISTRY_USER push there.
  IMAGE: ${{ vars.REGISTRY }}/${{ vars.REGISTRY_NAMESPACE }}/tidegate

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the version of the crate and of the chart
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "version: ${GITHUB_REF_NAME#v}" charts/tidegate/Chart.yaml
          grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" charts/tidegate/Chart.yaml
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  build:
    needs: check
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Build the image, and take the binary from it
        run: |
          tag=$IMAGE:${GITHUB_REF_NAME#v}-$ARCH
          docker build --tag "$tag" .
          docker run --rm "$tag" --version
          docker push "$tag"
          docker cp "$(docker create "$tag"):/usr/local/bin/tidegate" tidegate
          tar -czf "tidegate-linux-$ARCH.tar.gz" tidegate LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: tidegate-linux-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with: {path: dist, merge-multiple: true}
      - uses: azure/setup-helm@v4
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY }}
          username: ${{ vars.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Join the two images under one tag
        run: |
          tag=$IMAGE:${GITHUB_REF_NAME#v}
          docker buildx imagetools create --tag "$tag" "$tag-amd64" "$tag-arm64"
      - name: Publish the chart, which names that image
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' charts/tidegate/values.yaml
          helm package charts/tidegate --destination dist
          helm push dist/tidegate-*.tgz "oci://${IMAGE%/*}/charts"
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          (cd dist && sha256sum -- *gz >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" dist/* --notes "CHANGELOG.md has the upgrade steps."
