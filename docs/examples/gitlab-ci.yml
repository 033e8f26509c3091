# .gitlab-ci.yml
#
# The repository has plan.yaml, and a line in requirements.txt that pins the workbench: git+URL@COMMIT
# To refuse regressions too, commit an accepted evidence folder as baseline/, and have changes to it reviewed.
# Optional protected variables: EVIDENCE_KEY (the private key, as a File) and WORKBENCH_CACHE_SECRET (long and random).
# Only the reports are uploaded. With the variable UPLOAD_BUNDLE set to true, so is the whole bundle, which has a copy of
# each model and data file that the plan does not mark as confidential.
# The cache holds whole results. Leave it out if others can run pipelines and the plan has confidential files.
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
  after_script:
    # A file STALE says that the folder still holds an earlier run's evidence.
    - |
      rm -rf .upload && mkdir .upload
      if [ -e evidence/STALE ] || [ ! -d evidence ]; then :
      elif [ "$UPLOAD_BUNDLE" = true ]; then cp -R evidence/. .upload
      else cp evidence/report.* evidence/junit.xml evidence/summary.md .upload
      fi
  artifacts:
    when: always
    paths: [.upload]
    reports:
      junit: .upload/junit.xml
