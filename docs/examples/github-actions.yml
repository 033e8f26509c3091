# .github/workflows/evidence.yml
#
# The repository has plan.yaml, and a line in requirements.txt that pins the workbench: git+URL@COMMIT
# To refuse regressions too, commit an accepted evidence folder as baseline/, and have changes to it reviewed.
# Optional secrets, used on main only: EVIDENCE_KEY (the private key's PEM text) and CACHE_SECRET (any long random text).
# Only the reports are uploaded. With the repository variable UPLOAD_BUNDLE set to true, so is the whole bundle, which
# has a copy of each model and data file that the plan does not mark as confidential.
name: Evidence
on: [push, pull_request]

permissions:
  contents: read
  actions: read  # this and the next are for the SARIF upload
  security-events: write

jobs:
  evidence:
    runs-on: ubuntu-latest
    env:
      WORKBENCH_CACHE: .workbench-cache
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - uses: actions/cache/restore@v5
        with:
          path: .workbench-cache
          key: workbench-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: workbench-

      - name: Check the requirements
        env:
          WORKBENCH_CACHE_SECRET: ${{ github.ref == 'refs/heads/main' && secrets.CACHE_SECRET || '' }}
          SIGNING_KEY: ${{ github.ref == 'refs/heads/main' && secrets.EVIDENCE_KEY || '' }}
        run: |
          options=()
          if [ -d baseline ]; then options+=(--baseline baseline); fi
          if [ -n "$SIGNING_KEY" ]; then
            trap 'rm -f "$RUNNER_TEMP/key.pem"' EXIT  # later steps do not get the key
            (umask 077; printf '%s\n' "$SIGNING_KEY" > "$RUNNER_TEMP/key.pem")
            options+=(--key "$RUNNER_TEMP/key.pem")
          fi
          workbench run plan.yaml --out evidence "${options[@]}"

      - name: Refuse regressions and weakened requirements
        run: if [ -d baseline ]; then workbench diff baseline evidence; fi

      # A file STALE says that the folder still holds an earlier run's evidence.
      - if: always() && hashFiles('evidence/summary.md') != '' && hashFiles('evidence/STALE') == ''
        run: cat evidence/summary.md >> "$GITHUB_STEP_SUMMARY"
      # Leave this step out where the repository has no code scanning.
      - if: always() && hashFiles('evidence/report.sarif') != '' && hashFiles('evidence/STALE') == ''
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: evidence/report.sarif
      - if: always() && hashFiles('evidence/STALE') == ''
        uses: actions/upload-artifact@v7
        with:
          name: reports
          path: |
            evidence/report.*
            evidence/junit.xml
            evidence/summary.md
      - if: always() && hashFiles('evidence/STALE') == '' && vars.UPLOAD_BUNDLE == 'true'
        uses: actions/upload-artifact@v7
        with:
          name: evidence
          path: evidence
          include-hidden-files: true  # an input may have a name that starts with a dot
      # The cache holds whole results. Leave this step out if others can run workflows and the plan has confidential files.
      - if: always()
        uses: actions/cache/save@v5
        with:
          path: .workbench-cache
          key: workbench-${{ github.run_id }}-${{ github.run_attempt }}
