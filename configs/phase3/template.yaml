# tiers.yaml, with the model written as a Jinja template.
model: base.mod.j2
method: scm+
p_forward: 0.01
p_backward: 0.001
min_level_size: 11
max_correlation: 0.6

covariates:
  continuous: [WT, CRCL, AGE, ALT, AST, BILI]
  categorical: [SEX, RACE, ETHN, GENO, FOOD, FORM]
  ordinal: [NCI]

scope:
  mechanistic:
    - {parameters: CL, covariates: WT, form: power, fixed: 0.75}
    - {parameters: V, covariates: WT, form: power, fixed: 1}
    - {parameters: CL, covariates: GENO}
  structural:
    - {parameters: CL, covariates: CRCL}
    - {parameters: [MAT, FREL], covariates: [FOOD, FORM, GENO]}
  exploratory:
    - parameters: [CL, V, MAT, FREL]
      covariates: [AGE, NCI, ALT, AST, BILI, SEX, RACE, ETHN]
