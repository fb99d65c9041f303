# Twelve subjects and one covariate: the smallest search there is.
model: base.mod
method: scm
p_forward: 0.05
p_backward: 0.05

covariates:
  continuous: WT
  reference: {WT: 70}

scope:
  exploratory:
    - {parameters: [KA, CL, V], covariates: WT, form: [power, linear]}
