# Real patients. Urinary copper stands in for an exposure: sicker patients have more of it. scmplus er fit fit.yaml
data: pbc.csv
time: time
event: {column: status, value: 2, censored: [0, 1]}
exposure: copper
adjust_for: [age, log(bili), log(albumin)]
scope:
  exploratory: [edema, log(protime), sex, stage, log(ast), ascites, hepato]
