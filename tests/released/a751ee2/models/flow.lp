\ ddcopt format: "ddcopt-model/1"
\ ddcopt digest: "sha256:6a42e6d4ec1bb71559c2fd3f9f1e975b64673152ebc1c70e1d484f05bb68ee78"
\ ddcopt formulation: "milp-flow"
\ ddcopt objective: "makespan"
\ ddcopt energy: null
\ ddcopt finish_by: null
\ ddcopt horizon: 40
\ ddcopt numbering: "29a42201d62e2feb"
\* Source Pyomo model name=milp_flow *\

min 
objective:
+10 makespan

s.t.

c_e_run_each_job_once(1)_:
+1 x(0_0)
= 1

c_e_run_each_job_once(2)_:
+1 x(1_0)
+1 x(1_1)
= 1

c_e_run_each_job_once(3)_:
+1 x(2_0)
+1 x(2_1)
= 1

c_e_last_as_placed(1)_:
+2 x(0_0)
+1 start(0)
-1 end(0)
= 0

c_e_last_as_placed(2)_:
+2 x(1_0)
+1 x(1_1)
+1 start(1)
-1 end(1)
= 0

c_e_last_as_placed(3)_:
+2 x(2_0)
+1 x(2_1)
+1 start(2)
-1 end(2)
= 0

c_u_wait_for_earlier_jobs(1)_:
-1 start(1)
+1 end(0)
+3 before(0_1)
<= 3

c_u_wait_for_earlier_jobs(2)_:
-1 start(2)
+1 end(0)
+2 before(0_2)
<= 2

c_u_wait_for_earlier_jobs(3)_:
-1 start(0)
+1 end(1)
+3 before(1_0)
<= 3

c_u_wait_for_earlier_jobs(4)_:
-1 start(2)
+1 end(1)
+2 before(1_2)
<= 2

c_u_wait_for_earlier_jobs(5)_:
-1 start(1)
+1 end(2)
+3 before(2_1)
<= 3

c_u_order_one_way(1)_:
+1 before(0_1)
+1 before(1_0)
<= 1

c_u_order_one_way(2)_:
+1 before(1_2)
+1 before(2_1)
<= 1

c_u_hand_over_only_in_order(1)_:
-1 before(0_1)
+1 flow(0_1_1)
<= 0

c_u_hand_over_only_in_order(2)_:
-1 before(0_2)
+1 flow(0_2_1)
<= 0

c_u_hand_over_only_in_order(3)_:
-1 before(1_0)
+1 flow(1_0_1)
<= 0

c_u_hand_over_only_in_order(4)_:
-1 before(1_2)
+1 flow(1_2_1)
<= 0

c_u_hand_over_only_in_order(5)_:
-1 before(2_1)
+1 flow(2_1_1)
<= 0

c_u_hand_over_only_in_order(6)_:
-1 before(1_2)
+1 flow(1_2_0)
<= 0

c_u_hand_over_only_in_order(7)_:
-1 before(2_1)
+1 flow(2_1_0)
<= 0

c_e_receive_and_pass_on_load(1)_:
-1 x(0_0)
+1 flow(1_0_1)
+1 fresh(0_1)
= 0

c_u_receive_and_pass_on_load(2)_:
-1 x(0_0)
+1 flow(0_1_1)
+1 flow(0_2_1)
<= 0

c_e_receive_and_pass_on_load(3)_:
-1 x(1_0)
+1 flow(2_1_0)
+1 fresh(1_0)
= 0

c_u_receive_and_pass_on_load(4)_:
-1 x(1_0)
+1 flow(1_2_0)
<= 0

c_e_receive_and_pass_on_load(5)_:
-1 x(1_1)
+1 flow(0_1_1)
+1 flow(2_1_1)
+1 fresh(1_1)
= 0

c_u_receive_and_pass_on_load(6)_:
-1 x(1_1)
+1 flow(1_0_1)
+1 flow(1_2_1)
<= 0

c_e_receive_and_pass_on_load(7)_:
-1 x(2_0)
+1 flow(1_2_0)
+1 fresh(2_0)
= 0

c_u_receive_and_pass_on_load(8)_:
-1 x(2_0)
+1 flow(2_1_0)
<= 0

c_e_receive_and_pass_on_load(9)_:
-1 x(2_1)
+1 flow(0_2_1)
+1 flow(1_2_1)
+1 fresh(2_1)
= 0

c_u_receive_and_pass_on_load(10)_:
-1 x(2_1)
+1 flow(2_1_1)
<= 0

c_u_draw_at_most_capacity(1)_:
+1 fresh(0_1)
+1 fresh(1_1)
+1 fresh(2_1)
<= 1

c_u_draw_at_most_capacity(2)_:
+1 fresh(1_0)
+1 fresh(2_0)
<= 1

c_u_end_by_makespan(1)_:
-1 makespan
+1 end(0)
<= 0

c_u_end_by_makespan(2)_:
-1 makespan
+1 end(1)
<= 0

c_u_end_by_makespan(3)_:
-1 makespan
+1 end(2)
<= 0

c_u_fit_areas_in_makespan(1)_:
-1 makespan
+2.0 x(0_0)
+1.0 x(1_1)
+1.0 x(2_1)
<= 0

c_u_fit_areas_in_makespan(2)_:
-1 makespan
+2.0 x(1_0)
+2.0 x(2_0)
<= 0

c_u_within_horizon(1)_:
+1 makespan
<= 4

bounds
   0 <= makespan <= 4
   0 <= x(0_0) <= 1
   0 <= x(1_0) <= 1
   0 <= x(1_1) <= 1
   0 <= x(2_0) <= 1
   0 <= x(2_1) <= 1
   1 <= start(0) <= 2
   1 <= start(1) <= 3
   2 <= start(2) <= 3
   3 <= end(0) <= 4
   2 <= end(1) <= 4
   3 <= end(2) <= 4
   0 <= before(0_1) <= 1
   0 <= before(0_2) <= 1
   0 <= before(1_0) <= 1
   0 <= before(1_2) <= 1
   0 <= before(2_1) <= 1
   0 <= flow(0_1_1) <= +inf
   0 <= flow(0_2_1) <= +inf
   0 <= flow(1_0_1) <= +inf
   0 <= flow(1_2_1) <= +inf
   0 <= flow(2_1_1) <= +inf
   0 <= flow(1_2_0) <= +inf
   0 <= flow(2_1_0) <= +inf
   0 <= fresh(0_1) <= +inf
   0 <= fresh(1_0) <= +inf
   0 <= fresh(1_1) <= +inf
   0 <= fresh(2_0) <= +inf
   0 <= fresh(2_1) <= +inf
general
  makespan
binary
  x(0_0)
  x(1_0)
  x(1_1)
  x(2_0)
  x(2_1)
  before(0_1)
  before(0_2)
  before(1_0)
  before(1_2)
  before(2_1)
end
