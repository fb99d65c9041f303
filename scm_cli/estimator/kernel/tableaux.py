"""Coefficients of the two one-step methods."""

# Dormand and Prince (1980), J Comput Appl Math 6:19, orders 5 and 4. The last row is the solution.
EXPLICIT_TIMES = [1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1]
EXPLICIT_WEIGHTS = [
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
EXPLICIT_ERROR = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]

# RODAS, orders 4 and 3: Hairer and Wanner, Solving Ordinary Differential Equations II, sections IV.7 and VI.4.
# Stage i solves (I / (h gamma) - J) u_i = f(t + time_i h, y + sum a_ij u_j) + sum c_ij u_j / h + d_i h df/dt.
STIFF_GAMMA = 0.25
STIFF_TIMES = [0.386, 0.21, 0.63, 1, 1, 1]
_FIFTH = [1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950]
STIFF_A = [
    [1.544],
    [0.9466785280815826, 0.2557011698983284],
    [3.314825187068521, 2.896124015972201, 0.9986419139977817],
    _FIFTH,
    [*_FIFTH, 1],
    [*_FIFTH, 1, 1],
]
"""Row i gives the point after stage i. The last is the solution, and the last u is its error."""
STIFF_C = [
    [],
    [-5.6688],
    [-2.430093356833875, -0.2063599157091915],
    [-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    [7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160],
    [8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054],
]
STIFF_D = [0.25, -0.1043, 0.1035, -0.0362, 0, 0]
