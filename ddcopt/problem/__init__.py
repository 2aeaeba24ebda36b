"""What a data centre, a job, a placement and a result are, and the rules that join them."""
