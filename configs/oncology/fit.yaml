# A synthetic trial: no real patient is in it. scmplus er fit fit.yaml
data: trial.csv
time: OS
event: {column: DEATH, value: 1}
control: {ARM: control}
exposure:
  parameters: {CL: CL, V1: V1, Q: Q, V2: V2}
  regimen: {dose: 3.6*WT, interval: 21}
  metric: trough
adjust_for: [ECOG, log(TMBD)]
scope:
  structural: [log(ECD), log(ALBUM), log(AST)]
  exploratory: [AGE, RACE, REGION, IRFSCNT, log(ALKPH), VSCR, LIVER, BONE, BRAIN]
