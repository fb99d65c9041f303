# The first example of Chauvin, Ayral and Traynard (2018), with their thresholds. Try --method scm and guided too.
model: base.mod
method: cossac
p_forward: 0.1
p_backward: 0.05

covariates:
  continuous: [AGE, HT, WT, BSA, LBM]
  categorical: SEX

scope:
  exploratory:
    - parameters: [CL, V1, Q2, V2, Q3, V3]
      covariates: [AGE, SEX, HT, WT, BSA, LBM]
      form: power
