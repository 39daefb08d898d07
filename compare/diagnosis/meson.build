model_sources = files('formulas.c', 'model.c', '../point.c')
lib_sources += model_sources + files('contracts.c', 'diagnose.c', 'pattern.c', 'probes.c', 'prose.c', 'survey.c',
  'symptoms.c', 'text.c', 'trial.c', 'try_addresses.c', 'try_formulas.c', 'try_modes.c', 'try_roundings.c',
  'try_tails.c')
