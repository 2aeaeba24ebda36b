Model status
Optimal

# Primal solution values
Feasible
Objective 60
Objective_bound 60
MIP_rel_gap 0
# Columns -11 sparse
makespan 4 0
x(0_0_2) 1 2
x(1_1_1) 1 5
x(2_0_2) 1 8
load_on(0_2) 1 12
load_on(0_3) 1 13
load_on(1_1) 1 15
load_on(1_2) 1 16
load_on(1_3) 1 17
total 10 19
ONE_VAR_CONSTANT 1 20
