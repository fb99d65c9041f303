# The second example of Chauvin, Ayral and Traynard (2018), with their thresholds. Try --method scm and guided too.
model: base.mod
method: cossac
p_forward: 0.1
p_backward: 0.05

covariates:
  continuous: [AGE, ECOG, KARNO, OWNKARNO]
  categorical: SEX

scope:
  exploratory:
    - parameters: [TE, K]
      covariates: [AGE, SEX, ECOG, KARNO, OWNKARNO]
