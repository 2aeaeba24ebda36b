from .json_document import instance_schema as instance_schema
from .psplib_file import read_psplib as read_psplib
