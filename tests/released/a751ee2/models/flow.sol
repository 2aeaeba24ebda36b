Model status
Optimal

# Primal solution values
Feasible
Objective 40
Objective_bound 40
MIP_rel_gap 0
# Columns -14 sparse
makespan 4 0
x(0_0) 1 1
x(1_0) 1 2
x(2_1) 1 5
start(0) 1 6
end(0) 3 7
start(1) 1 8
end(1) 3 9
start(2) 3 10
end(2) 4 11
before(0_2) 1 13
flow(0_2_1) 1 18
fresh(0_1) 1 24
fresh(1_0) 1 25
