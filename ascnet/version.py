VERSION = "0.1.0"
FORMAT_VERSION = 1  # of runs, models, exports and tuning jobs
