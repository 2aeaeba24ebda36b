"""Questions about the hardware: what an instance holds, and which resource limits its makespan."""
