# Beside the phase3 example:  scmplus run pipelines/slurm.yaml --submit
model: ../phase3/base.mod
engine: builtin    # or {name: nonmem, command: nmfe75, options: [-prdefault]}
executor:
  name: slurm
  jobs: 40
  timeout_minutes: 60
  # queue: short
  # account: pmx
  # memory_mb: 4000
  # setup: [module load nonmem/7.5]
  # driver_options: --time=7-0
covariates:
  continuous: [WT, AGE]
  categorical: FOOD
scope:
  structural: {parameters: [MAT, FREL], covariates: FOOD}
  exploratory: {parameters: [CL, V], covariates: [WT, AGE], form: power}
expect:
  relations: [FOOD=0 on MAT, FOOD=0 on FREL, WT on CL, WT on V]
