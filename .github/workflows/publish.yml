# Measure what is stale on the GPU, publish the site from the results, and propose the new records.
#
# Never add a pull request trigger here: it would run a fork's code on the self-hosted runner.
# Until the repository variable GPU_RUNNER is "true", the committed records are published.
name: Measure and publish

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      all:
        description: Measure every topic, not only the stale ones
        type: boolean
        default: false

permissions: {}

concurrency:
  group: publish-${{ github.ref }}

jobs:
  measure:
    if: vars.GPU_RUNNER == 'true'
    runs-on: [self-hosted, gpu]
    timeout-minutes: 90
    permissions:
      contents: read
    concurrency: gpu # two jobs on one card would disturb each other's timings
    env:
      ALL: ${{ inputs.all && '--all' || '' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check for the CUDA toolkit, without which some evidence would be left out
        run: nvcc --version && ncu --version && compute-sanitizer --version
      - name: Install torch with the Triton it was built for, and Triton 3.9 beside it
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          python=$RUNNER_TEMP/venv/bin/python
          "$python" -m pip install 'torch==2.11.*' triton==3.6.0 liger-kernel==0.8.7 \
            fla-core==0.6.2 einops==0.8.2 'numpy<2.4' pytest pytest-benchmark 'transformers>=5'
          "$python" -m pip install --no-deps --target "$RUNNER_TEMP/tritons/3.9" triton==3.9.0
          echo "PYTHON=$python" >> "$GITHUB_ENV"
      - name: Measure all that a release lacks, on both Tritons
        run: scripts/gpu-ci ${ALL:+"$ALL"} --release
        env:
          TRITON_MEASURED_TRITONS: ${{ runner.temp }}/tritons
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }} # the bundle of a failed run says what failed
        with:
          name: gpu-bundle
          path: gpu-bundle.json
          overwrite: true

  build:
    needs: measure
    if: >-
      !cancelled() && github.ref == 'refs/heads/main'
      && (needs.measure.result == 'success' || needs.measure.result == 'skipped')
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: read
      pages: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install -e .
      - uses: actions/download-artifact@v7
        if: needs.measure.result == 'success'
        with:
          name: gpu-bundle
      - name: Import the new records
        if: needs.measure.result == 'success'
        run: triton-measured import gpu-bundle.json
      - uses: actions/configure-pages@v6
        id: pages
      - run: triton-measured build --release -d site
        env:
          SITE_URL: ${{ steps.pages.outputs.base_url }}/
          REPO_URL: ${{ github.server_url }}/${{ github.repository }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: site

  deploy:
    needs: build
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v5
        id: deployment

  # Not after `build`: when new numbers make a page's claim false, the records are still wanted.
  propose-records:
    needs: measure
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v7
        with:
          name: gpu-bundle
      - name: Import the new records
        run: |
          python3 -m triton_measured import gpu-bundle.json
          python3 -m triton_measured readme
        env:
          PYTHONPATH: scripts
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: gpu-records/${{ github.ref_name }}
        run: |
          git add results README.md
          if git diff --cached --quiet; then
            echo "No record changed."
            exit 0
          fi
          git config user.name 'github-actions[bot]'
          git config user.email '41898282+github-actions[bot]@users.noreply.github.com'
          git commit -m 'Update the GPU records' -m "Measured at $GITHUB_SHA."
          git push --force origin "HEAD:refs/heads/$BRANCH"
          if [ -z "$(gh pr list --head "$BRANCH" --json number --jq '.[].number')" ]; then
            gh pr create --base "$GITHUB_REF_NAME" --head "$BRANCH" \
              --title 'Update the GPU records' \
              --body 'Written by scripts/gpu-ci. Close and reopen this to run the checks on it.'
          fi
