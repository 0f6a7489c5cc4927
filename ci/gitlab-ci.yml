# Copy this to .gitlab-ci.yml, in a repository with a pvc.toml at its root.
# Set the CI/CD variable PVC_SOURCE to what pip installs: git+URL@TAG, or a wheel's path.
model:
  image: python:3.12
  script:
    - pip install "$PVC_SOURCE"
    - pvc build --out firmware
    - pvc check firmware --junit pvc-junit.xml --markdown pvc-check.md
  artifacts:
    when: always
    expose_as: Model report
    paths:
      - firmware/report.html
      - firmware/report.json
      - pvc-check.md
    reports:
      junit: pvc-junit.xml
