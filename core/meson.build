lib_sources += files('base.c', 'einsum_geometry.c', 'norm_geometry.c', 'ops.c', 'overlap.c', 'space.c', 'tensor.c',
  'text.c', 'validate.c')
lib_sources += files('interrupt.c')
