lib_sources += files('bulk.c', 'check.c', 'classic.c', 'contract.c', 'device.c', 'drift.c', 'earned.c', 'examine.c',
  'list.c', 'model.c', 'passes.c', 'summary.c', 'sweeps.c', 'terms.c')
subdir('diagnosis')
subdir('selftest')
