"""From a job table or a public trace to an instance, with an account of all that was changed on the way."""
