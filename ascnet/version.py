VERSION = "0.1.1"
FORMAT_VERSION = 1  # of runs, models, exports and tuning jobs
