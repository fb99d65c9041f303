# Add to .gitlab-ci.yml. The job fails if the result is not what the config's expect block says.
covariates:
  image: python:3.12
  script:
    # requirements.txt pins scmplus, by the path of its wheel or by its git URL.
    - pip install -r requirements.txt
    - scmplus run search.yaml --engine builtin --out results
  artifacts:
    when: always
    # Not the whole folder, which holds copies of the patients' data.
    paths:
      - results/results.json
      - results/steps.csv
      - results/scmlog.txt
      - results/audit.jsonl
      - results/final/model.mod
