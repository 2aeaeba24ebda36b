* ddcopt format: "ddcopt-model/1"
* ddcopt digest: "sha256:6a42e6d4ec1bb71559c2fd3f9f1e975b64673152ebc1c70e1d484f05bb68ee78"
* ddcopt formulation: "milp-time"
* ddcopt objective: "flow"
* ddcopt energy: null
* ddcopt finish_by: 40
* ddcopt horizon: 40
* ddcopt numbering: "29a42201d62e2feb"
* Source:     Pyomo MPS Writer
* Format:     Free MPS
*
NAME milp_time
ROWS
 N  objective
 E  c_e_run_each_job_once(1)_
 E  c_e_run_each_job_once(2)_
 E  c_e_run_each_job_once(3)_
 E  c_e_respect_capacity_at_each_tick(1)_
 E  c_e_respect_capacity_at_each_tick(2)_
 E  c_e_respect_capacity_at_each_tick(3)_
 E  c_e_respect_capacity_at_each_tick(4)_
 E  c_e_respect_capacity_at_each_tick(5)_
 E  c_e_respect_capacity_at_each_tick(6)_
 E  c_e_respect_capacity_at_each_tick(7)_
 E  c_e_respect_capacity_at_each_tick(8)_
 L  c_u_end_by_makespan(1)_
 L  c_u_end_by_makespan(2)_
 L  c_u_end_by_makespan(3)_
 L  c_u_fit_areas_in_makespan(1)_
 L  c_u_fit_areas_in_makespan(2)_
 L  c_u_count_costs(1)_
 L  c_u_within_horizon(1)_
 E  c_e_ONE_VAR_CONSTANT
COLUMNS
     makespan c_u_end_by_makespan(1)_ -1
     makespan c_u_end_by_makespan(2)_ -1
     makespan c_u_end_by_makespan(3)_ -1
     makespan c_u_fit_areas_in_makespan(1)_ -1
     makespan c_u_fit_areas_in_makespan(2)_ -1
     makespan c_u_within_horizon(1)_ 1
     x(0_0_1) c_e_run_each_job_once(1)_ 1
     x(0_0_1) c_e_respect_capacity_at_each_tick(1)_ 1
     x(0_0_1) c_e_respect_capacity_at_each_tick(3)_ -1
     x(0_0_1) c_u_end_by_makespan(1)_ 3
     x(0_0_1) c_u_fit_areas_in_makespan(1)_ 2
     x(0_0_1) c_u_count_costs(1)_ 3
     x(0_0_2) c_e_run_each_job_once(1)_ 1
     x(0_0_2) c_e_respect_capacity_at_each_tick(2)_ 1
     x(0_0_2) c_e_respect_capacity_at_each_tick(4)_ -1
     x(0_0_2) c_u_end_by_makespan(1)_ 4
     x(0_0_2) c_u_fit_areas_in_makespan(1)_ 2
     x(0_0_2) c_u_count_costs(1)_ 4
     x(1_0_1) c_e_run_each_job_once(2)_ 1
     x(1_0_1) c_e_respect_capacity_at_each_tick(5)_ 1
     x(1_0_1) c_e_respect_capacity_at_each_tick(7)_ -1
     x(1_0_1) c_u_end_by_makespan(2)_ 3
     x(1_0_1) c_u_fit_areas_in_makespan(2)_ 2
     x(1_0_1) c_u_count_costs(1)_ 3
     x(1_0_2) c_e_run_each_job_once(2)_ 1
     x(1_0_2) c_e_respect_capacity_at_each_tick(6)_ 1
     x(1_0_2) c_e_respect_capacity_at_each_tick(8)_ -1
     x(1_0_2) c_u_end_by_makespan(2)_ 4
     x(1_0_2) c_u_fit_areas_in_makespan(2)_ 2
     x(1_0_2) c_u_count_costs(1)_ 4
     x(1_1_1) c_e_run_each_job_once(2)_ 1
     x(1_1_1) c_e_respect_capacity_at_each_tick(1)_ 1
     x(1_1_1) c_e_respect_capacity_at_each_tick(2)_ -1
     x(1_1_1) c_u_end_by_makespan(2)_ 2
     x(1_1_1) c_u_fit_areas_in_makespan(1)_ 1
     x(1_1_1) c_u_count_costs(1)_ 2
     x(1_1_2) c_e_run_each_job_once(2)_ 1
     x(1_1_2) c_e_respect_capacity_at_each_tick(2)_ 1
     x(1_1_2) c_e_respect_capacity_at_each_tick(3)_ -1
     x(1_1_2) c_u_end_by_makespan(2)_ 3
     x(1_1_2) c_u_fit_areas_in_makespan(1)_ 1
     x(1_1_2) c_u_count_costs(1)_ 3
     x(1_1_3) c_e_run_each_job_once(2)_ 1
     x(1_1_3) c_e_respect_capacity_at_each_tick(3)_ 1
     x(1_1_3) c_e_respect_capacity_at_each_tick(4)_ -1
     x(1_1_3) c_u_end_by_makespan(2)_ 4
     x(1_1_3) c_u_fit_areas_in_makespan(1)_ 1
     x(1_1_3) c_u_count_costs(1)_ 4
     x(2_0_2) c_e_run_each_job_once(3)_ 1
     x(2_0_2) c_e_respect_capacity_at_each_tick(6)_ 1
     x(2_0_2) c_e_respect_capacity_at_each_tick(8)_ -1
     x(2_0_2) c_u_end_by_makespan(3)_ 4
     x(2_0_2) c_u_fit_areas_in_makespan(2)_ 2
     x(2_0_2) c_u_count_costs(1)_ 4
     x(2_1_2) c_e_run_each_job_once(3)_ 1
     x(2_1_2) c_e_respect_capacity_at_each_tick(2)_ 1
     x(2_1_2) c_e_respect_capacity_at_each_tick(3)_ -1
     x(2_1_2) c_u_end_by_makespan(3)_ 3
     x(2_1_2) c_u_fit_areas_in_makespan(1)_ 1
     x(2_1_2) c_u_count_costs(1)_ 3
     x(2_1_3) c_e_run_each_job_once(3)_ 1
     x(2_1_3) c_e_respect_capacity_at_each_tick(3)_ 1
     x(2_1_3) c_e_respect_capacity_at_each_tick(4)_ -1
     x(2_1_3) c_u_end_by_makespan(3)_ 4
     x(2_1_3) c_u_fit_areas_in_makespan(1)_ 1
     x(2_1_3) c_u_count_costs(1)_ 4
     load_on(0_1) c_e_respect_capacity_at_each_tick(5)_ -1
     load_on(0_1) c_e_respect_capacity_at_each_tick(6)_ 1
     load_on(0_2) c_e_respect_capacity_at_each_tick(6)_ -1
     load_on(0_2) c_e_respect_capacity_at_each_tick(7)_ 1
     load_on(0_3) c_e_respect_capacity_at_each_tick(7)_ -1
     load_on(0_3) c_e_respect_capacity_at_each_tick(8)_ 1
     load_on(0_4) c_e_respect_capacity_at_each_tick(8)_ -1
     load_on(1_1) c_e_respect_capacity_at_each_tick(1)_ -1
     load_on(1_1) c_e_respect_capacity_at_each_tick(2)_ 1
     load_on(1_2) c_e_respect_capacity_at_each_tick(2)_ -1
     load_on(1_2) c_e_respect_capacity_at_each_tick(3)_ 1
     load_on(1_3) c_e_respect_capacity_at_each_tick(3)_ -1
     load_on(1_3) c_e_respect_capacity_at_each_tick(4)_ 1
     load_on(1_4) c_e_respect_capacity_at_each_tick(4)_ -1
     total objective 10
     total c_u_count_costs(1)_ -1
     ONE_VAR_CONSTANT objective -40
     ONE_VAR_CONSTANT c_e_ONE_VAR_CONSTANT 1
RHS
     RHS c_e_run_each_job_once(1)_ 1
     RHS c_e_run_each_job_once(2)_ 1
     RHS c_e_run_each_job_once(3)_ 1
     RHS c_e_respect_capacity_at_each_tick(1)_ 0
     RHS c_e_respect_capacity_at_each_tick(2)_ 0
     RHS c_e_respect_capacity_at_each_tick(3)_ 0
     RHS c_e_respect_capacity_at_each_tick(4)_ 0
     RHS c_e_respect_capacity_at_each_tick(5)_ 0
     RHS c_e_respect_capacity_at_each_tick(6)_ 0
     RHS c_e_respect_capacity_at_each_tick(7)_ 0
     RHS c_e_respect_capacity_at_each_tick(8)_ 0
     RHS c_u_end_by_makespan(1)_ 0
     RHS c_u_end_by_makespan(2)_ 0
     RHS c_u_end_by_makespan(3)_ 0
     RHS c_u_fit_areas_in_makespan(1)_ 0
     RHS c_u_fit_areas_in_makespan(2)_ 0
     RHS c_u_count_costs(1)_ 0
     RHS c_u_within_horizon(1)_ 4
     RHS c_e_ONE_VAR_CONSTANT 1
BOUNDS
 LI BOUND makespan 0
 UI BOUND makespan 4
 BV BOUND x(0_0_1)
 BV BOUND x(0_0_2)
 BV BOUND x(1_0_1)
 BV BOUND x(1_0_2)
 BV BOUND x(1_1_1)
 BV BOUND x(1_1_2)
 BV BOUND x(1_1_3)
 BV BOUND x(2_0_2)
 BV BOUND x(2_1_2)
 BV BOUND x(2_1_3)
 LO BOUND load_on(0_1) 0
 UP BOUND load_on(0_1) 1
 LO BOUND load_on(0_2) 0
 UP BOUND load_on(0_2) 1
 LO BOUND load_on(0_3) 0
 UP BOUND load_on(0_3) 1
 LO BOUND load_on(0_4) 0
 UP BOUND load_on(0_4) 1
 LO BOUND load_on(1_1) 0
 UP BOUND load_on(1_1) 1
 LO BOUND load_on(1_2) 0
 UP BOUND load_on(1_2) 1
 LO BOUND load_on(1_3) 0
 UP BOUND load_on(1_3) 1
 LO BOUND load_on(1_4) 0
 UP BOUND load_on(1_4) 1
 LI BOUND total 0
 UI BOUND total 10E20
ENDATA
