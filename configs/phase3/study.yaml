# The comparison of Svensson and Jonsson (2022), with COSSAC and the guided search added: scmplus study study.yaml
# The paper's coefficients are in a supplement that we do not have. Those in truth.mod are this project's own.
data_sets: 100
engine: builtin

population:
  template: phase3.csv
  keep: [AGE, SEX]
  columns: [WT, RACE, ETHN, CRCL, ALT, AST, BILI, NCI, GENO]

design:
  # A single dose, fed and then fasted, or the other way round.
  - subjects: 15
    columns: {STUDY: 1, FORM: 1, AMT: 100, RATE: -2}
    doses: [{TIME: 0, FOOD: 1}, {TIME: 336, FOOD: 0, EVID: 4}]
    samples: &crossover
      - TIME: [0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 24, 48]
      - TIME: [336.5, 337, 337.5, 338, 339, 340, 342, 344, 348, 360, 384]
  - subjects: 15
    columns: {STUDY: 1, FORM: 1, AMT: 100, RATE: -2}
    doses: [{TIME: 0, FOOD: 0}, {TIME: 336, FOOD: 1, EVID: 4}]
    samples: *crossover
  # Poor and extensive metabolisers, daily for 14 days.
  - subjects: 30
    columns: {STUDY: 2, FORM: 1, FOOD: 0, GENO: [1, 3], AMT: [25, 50, 100], RATE: -2}
    doses: {TIME: 0, ADDL: 13, II: 24}
    samples:
      - TIME: [0.5, 1, 2, 3, 4, 6, 8, 12, 23.9]
      - TIME: [311.9, 312.5, 313, 314, 315, 316, 318, 320, 324, 335.9]
  # Patients, daily for four weeks.
  - subjects: 500
    columns: {STUDY: 3, FORM: [1, 1, 1, 2, 2, 2, 2, 2, 2, 2], FOOD: 1, AMT: [25, 50, 100], RATE: -2}
    doses: {TIME: 0, ADDL: 27, II: 24}
    samples: {TIME: [647.9, 650 to 652]}

simulation: truth.mod
drop_below: -6.2146    # the logarithm of 0.002 mg/L

truth:
  - {parameters: CL, covariates: [WT, CRCL, GENO, NCI]}
  - {parameters: V, covariates: WT}
  - {parameters: MAT, covariates: FOOD}
  - {parameters: FREL, covariates: [FOOD, FORM, GENO, NCI]}

# The search, as in the paper's Tables 1 and 2.
model: base.mod
p_forward: 0.01
p_backward: 0.001
min_level_size: 11
max_correlation: 0.6

covariates:
  continuous: [WT, CRCL, AGE, ALT, AST, BILI]
  categorical: [SEX, RACE, ETHN, GENO, FOOD, FORM]
  ordinal: [NCI]

scope:
  exploratory:
    - {parameters: [CL, V], covariates: WT, form: power}
    - {parameters: CL, covariates: [CRCL, GENO]}
    - {parameters: [MAT, FREL], covariates: [FOOD, FORM, GENO]}
    - &others
      parameters: [CL, V, MAT, FREL]
      covariates: [AGE, NCI, ALT, AST, BILI, SEX, RACE, ETHN]

methods:
  SCM: {method: scm}
  SCM+: {method: scm+}
  SCM+ with tiers:
    method: scm+
    scope:
      mechanistic:
        - {parameters: CL, covariates: WT, form: power, fixed: 0.75}
        - {parameters: V, covariates: WT, form: power, fixed: 1}
        - {parameters: CL, covariates: GENO}
      structural:
        - {parameters: CL, covariates: CRCL}
        - {parameters: [MAT, FREL], covariates: [FOOD, FORM, GENO]}
      exploratory: *others
  COSSAC: {method: cossac}
  Guided: {method: guided}
