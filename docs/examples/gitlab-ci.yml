# .gitlab-ci.yml. Protected CI/CD variables: EVIDENCE_KEY (of type File) and WORKBENCH_CACHE_SECRET.
evidence:
  image: python:3.12
  variables:
    WORKBENCH_CACHE: .workbench-cache
  cache:
    key: workbench
    paths: [.workbench-cache]
    when: always
  before_script:
    - pip install -r requirements.txt  # which pins vnv-workbench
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
