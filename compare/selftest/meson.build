lib_sources += files('jobs.c', 'paths.c', 'sweeps.c', 'tested.c')
