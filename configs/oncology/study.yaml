# The workflow of Poon and Lu (2022), with all scenarios of their Table 1: scmplus er study study.yaml
# Their trial's data are not public. trial.csv is synthetic: no real patient is in it.
data: trial.csv
time: OS
event: {column: DEATH, value: 1}
control: {ARM: control}
adjust_for: [log(TMBD), ECOG, IRFSCNT, log(ALKPH), log(ECD), log(AST), log(ALBUM)]

exposure:
  parameters: {CL: CL, V1: V1, Q: Q, V2: V2}
  regimen: {dose: LEVEL*WT, interval: 21}
  metric: trough
source_level: 3.6
dose_levels: [0.3, 0.6, 1.2, 2.4, 3.6, 4.8]

patients: 5000
trials: 100
effect: {emax: -1, ec50: 0.2, hill: 2}
censoring: [0.5, 41.2]

nonlinear:
  ECD squared: {replace: log(ECD), by: log(ECD)**2}
  ECD root: {replace: log(ECD), by: sqrt(log(ECD))}
  ECD exp of log: {replace: log(ECD), by: exp(log(ECD)**0.4)}
  ECD exp: {replace: log(ECD), by: exp(ECD/median(ECD))}
  ECD Hill: {replace: log(ECD), by: log(ECD)**4/(4**4 + log(ECD)**4)}
  ECD cubic:
    replace: log(ECD)
    by: -0.0744 - 0.238*log(ECD) - 0.0974*log(ECD)**2 + 0.0453*log(ECD)**3
  TMBD squared: {replace: log(TMBD), by: log(TMBD)**2}
  TMBD root: {replace: log(TMBD), by: sqrt(log(TMBD))}
  TMBD exp of log: {replace: log(TMBD), by: exp(log(TMBD)**0.4)}
  TMBD exp: {replace: log(TMBD), by: exp(TMBD/median(TMBD))}
  TMBD Hill: {replace: log(TMBD), by: log(TMBD)**4/(4**4 + log(TMBD)**4)}
  TMBD cubic:
    replace: log(TMBD)
    by: -0.0844 - 0.388*log(TMBD/10) - 0.052*log(TMBD/10)**2 + 0.245*log(TMBD/10)**3

# Each makes the drug's largest effect smaller in sicker patients.
interactions:
  ECOG: 0.5**ECOG
  ECD: (log(ECD)/median(log(ECD)))**(-0.5)
  ECOG, ALBUM: 0.5**ECOG * (log(ALBUM)/median(log(ALBUM)))**10
  ECOG, ALBUM, ECD: 0.5**ECOG * (log(ALBUM)/median(log(ALBUM)))**10 * (log(ECD)/median(log(ECD)))**(-0.5)
  All four: >
    0.5**ECOG * (log(ALBUM)/median(log(ALBUM)))**10 * (log(ECD)/median(log(ECD)))**(-0.5)
    * (log(TMBD)/median(log(TMBD)))**(-2)
