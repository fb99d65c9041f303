$PROBLEM Survival with advanced lung cancer, Gompertz hazard
$INPUT ID TIME DV AGE SEX ECOG KARNO OWNKARNO
$DATA lung.csv IGNORE=@

$PRED
TE = THETA(1)*EXP(ETA(1))
K = THETA(2)
LOGHAZ = LOG(K/TE) + TIME/TE
CUMHAZ = K*(EXP(TIME/TE) - 1)
Y = -2*(DV*LOGHAZ - CUMHAZ)

$THETA (0, 700) ; TE (days)
$THETA (0, 1)   ; K
; One event a patient cannot tell this variance from the shape of the hazard.
$OMEGA 0.1 FIX

$ESTIMATION METHOD=1 LAPLACIAN -2LL MAXEVAL=9999
$COVARIANCE
