"""Jobs, their tasks, and the workers that run them.

A job begins with one `plan` task, which may add any number of `work` tasks. When all those are done,
a `finish` task runs and ends the job. The catalog is the truth about all of it.
"""
