# .github/workflows/evidence.yml
name: Evidence
on: [push, pull_request]

permissions:
  contents: read
  security-events: write

jobs:
  evidence:
    runs-on: ubuntu-latest
    env:
      WORKBENCH_CACHE: .workbench-cache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt  # which pins vnv-workbench
      - uses: actions/cache/restore@v4
        with:
          path: .workbench-cache
          key: workbench-${{ github.run_id }}
          restore-keys: workbench-

      - name: Check the requirements
        env:
          WORKBENCH_CACHE_SECRET: ${{ github.ref == 'refs/heads/main' && secrets.CACHE_SECRET || '' }}
          SIGNING_KEY: ${{ github.ref == 'refs/heads/main' && secrets.EVIDENCE_KEY || '' }}
        run: |
          options=()
          if [ -d baseline ]; then options+=(--baseline baseline); fi
          if [ -n "$SIGNING_KEY" ]; then
            (umask 077; printf '%s\n' "$SIGNING_KEY" > "$RUNNER_TEMP/key.pem")
            options+=(--key "$RUNNER_TEMP/key.pem")
          fi
          workbench run plan.yaml --out evidence "${options[@]}"

      - name: Refuse regressions and weakened requirements
        if: hashFiles('baseline/evidence.json') != ''
        run: workbench diff baseline evidence

      - if: always() && hashFiles('evidence/summary.md') != ''
        run: cat evidence/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always() && hashFiles('evidence/report.sarif') != ''
        uses: github/codeql-action/upload-sarif@v3
        with:
          sarif_file: evidence/report.sarif
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: evidence
          path: evidence
          include-hidden-files: true  # an input may have a name that starts with a dot
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: .workbench-cache
          key: workbench-${{ github.run_id }}
