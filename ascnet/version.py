VERSION = "0.2.0"
FORMAT_VERSION = 2  # of runs, models, exports and tuning jobs
