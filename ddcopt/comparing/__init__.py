"""Methods set against the optimum: gaps, statistics, studies that resume, records and worst cases."""
