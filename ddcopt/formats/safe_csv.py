"""Tables as CSV that a spreadsheet opens without running any of it."""

from ddcopt.files import write_csv as write_csv
