# Save as .github/workflows/covariates.yml. The job fails if the result is not what the config's expect block says.
name: Covariates
on: [push, pull_request]
jobs:
  search:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      # requirements.txt pins scmplus, by the path of its wheel or by its git URL.
      - run: pip install -r requirements.txt
      - run: scmplus run search.yaml --engine builtin --out results
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: covariates
          # Not the whole folder, which holds copies of the patients' data.
          path: |
            results/results.json
            results/steps.csv
            results/scmlog.txt
            results/audit.jsonl
            results/final/model.mod
