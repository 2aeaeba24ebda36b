"""Small invented files in each format that ddcopt reads."""

from ddcopt import Datacenter

SITE = Datacenter(
    switches=[{"name": "rack", "latency": 200}],
    pools=[
        {"name": "host", "kind": "cpu", "capacity": 64, "parent": "rack", "local_memory": 2048},
        {"name": "cxl", "kind": "memory", "capacity": 4096, "parent": "rack"},
        {"name": "disk", "kind": "storage", "capacity": 4096, "parent": "rack"},
        {"name": "gpus", "kind": "accelerator", "capacity": 8, "parent": "rack", "labels": ["T4", "A 10"]},
        {"name": "seats", "kind": "licence", "capacity": 2},
    ],
)
TABLE = """name,work,cpu,memory,release,max_latency,after
train,1200.5,32,256,0,300,
Zoë,60,0.5,1.75,1500,,train
etl,90,2,8,20,,train|Zoë
"""
PODS = """\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time
whole,4000,8192,1,1000,,LS,Running,100,700,110
part,500,1536,1,250,T4|V100,BE,Failed,130,430,130
pair,8000,16384,2,1000,V100,LS,Running,160,9160,160
waiting,1000,1024,0,0,,BE,Pending,170,200,
plain,2000,0,0,0,,LS,Succeeded,190,250,200
"""
NODES = """sn,cpu_milli,memory_mib,gpu,model
n0,16000,32768,0,
n1,8000,16384,2,V100
n2,8000,16384,2,V100
n3,8000,65536,1,T4
"""
VMS = """\
vm/a+1,sub,dep,0,2591700,99.3,3.4,10.1,Delay-insensitive,1,1.75
vm/b+2,sub,dep,900,900,50,6.1,33.9,Unkown,8,56
vm/c+3,sub,dep,600,4200,99.5,3.5,7.9,Interactive,>24,>64
"""
PROJECT = """\
************************************************************************
jobs (incl. supersource/sink ):  5
RESOURCES
  - renewable                 :  2   R
  - nonrenewable              :  0   N
************************************************************************
PRECEDENCE RELATIONS:
jobnr.    #modes  #successors   successors
   1        1          2           2   3
   2        1          1           4
   3        1          1           5
   4        1          1           5
   5        1          0
************************************************************************
REQUESTS/DURATIONS:
jobnr. mode duration  R 1  R 2
------------------------------------------------------------------------
  1      1     0       0    0
  2      1     3       2    0
  3      1     4       2    1
  4      1     2       0    1
  5      1     0       0    0
************************************************************************
RESOURCEAVAILABILITIES:
  R 1  R 2
    3    1
************************************************************************
"""


def notes(instance):
    """An import's account: the count, or None, by its line."""
    return {
        f"{note['action']} {note['what']}": note.get("count") for note in instance.meta["import"]["notes"]
    }
