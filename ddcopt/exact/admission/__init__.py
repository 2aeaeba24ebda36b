"""The optimum for blocking: each job starts at its release or not at all. See models/admission.md."""
