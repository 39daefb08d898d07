lib_sources += files('check.c', 'classic.c', 'contract.c', 'device.c', 'list.c', 'model.c', 'partners.c', 'passes.c', 'signs.c',
  'summary.c', 'sweeps.c')
subdir('diagnosis')
subdir('selftest')
