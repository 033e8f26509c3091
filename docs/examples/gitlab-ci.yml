# .gitlab-ci.yml
#
# The repository has plan.yaml, and a line in requirements.txt that pins the workbench: git+URL@COMMIT
# To refuse regressions too, commit an accepted evidence folder as baseline/, and have changes to it reviewed.
# Optional protected variables: EVIDENCE_KEY (the private key, as a File) and WORKBENCH_CACHE_SECRET (long and random).
evidence:
  image: python:3.12
  variables:
    WORKBENCH_CACHE: .workbench-cache
  cache:
    key: workbench
    paths: [.workbench-cache]
    when: always
  before_script:
    - pip install -r requirements.txt
  script:
    - |
      options=()
      if [ -d baseline ]; then options+=(--baseline baseline); fi
      if [ -n "$EVIDENCE_KEY" ]; then options+=(--key "$EVIDENCE_KEY"); fi
      workbench run plan.yaml --out evidence "${options[@]}"
    - if [ -d baseline ]; then workbench diff baseline evidence; fi
  artifacts:
    when: always
    paths: [evidence]
    reports:
      junit: evidence/junit.xml
