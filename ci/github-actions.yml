# Copy this to .github/workflows/model.yml, in a repository with a pvc.toml at its root.
# Set the repository variable PVC_SOURCE to what pip installs: git+URL@TAG, or a wheel's path.
name: model

on: [push, pull_request]

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    container: python:3.12-bookworm # Debian has the compiler that the ESP32's emulator needs
    env:
      PVC_SOURCE: ${{ vars.PVC_SOURCE }}
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update && apt-get install -y --no-install-recommends qemu-user qemu-system-arm clang-22 llvm-22 binutils-xtensa-lx106
      - run: pip install "$PVC_SOURCE"
      - run: pvc check firmware --build --junit pvc-junit.xml --markdown "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: model-report
          path: |
            firmware/report.html
            firmware/report.json
            pvc-junit.xml
