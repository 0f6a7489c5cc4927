# Copy this to .gitlab-ci.yml, in a repository with a pvc.toml at its root.
# Set the CI/CD variable PVC_SOURCE to what pip installs: git+URL@TAG, or a wheel's path.
model:
  image: python:3.12-bookworm # Debian has the compiler that the ESP32's emulator needs
  script:
    - apt-get update && apt-get install -y --no-install-recommends qemu-user qemu-system-arm clang-22 llvm-22 binutils-xtensa-lx106
    - pip install "$PVC_SOURCE"
    - pvc check firmware --build --junit pvc-junit.xml --markdown pvc-check.md
  artifacts:
    when: always
    expose_as: Model report
    paths:
      - firmware/report.html
      - firmware/report.json
      - pvc-check.md
    reports:
      junit: pvc-junit.xml
