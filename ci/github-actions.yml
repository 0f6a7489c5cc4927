# Copy this to .github/workflows/model.yml, in a repository with a pvc.toml at its root.
# Set the repository variable PVC_SOURCE to what pip installs: git+URL@TAG, or a wheel's path.
name: model

on: [push, pull_request]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      PVC_SOURCE: ${{ vars.PVC_SOURCE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$PVC_SOURCE"
      - run: pvc build --out firmware
      - run: pvc check firmware --junit pvc-junit.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: model-report
          path: |
            firmware/report.html
            firmware/report.json
            pvc-junit.xml
