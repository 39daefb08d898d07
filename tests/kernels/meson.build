# The plug-ins that test the suite. docs/suite.md describes them.
typed_kernels = []
foreach bits : ['32', '64']
  typed_kernels += static_library('kernels_f' + bits, 'contraction.c', 'memory.c', 'norm_backward.c',
    'norm_forward.c', 'run.c', 'statistics.c', 'sum.c', c_args: '-DBITS=' + bits,
    include_directories: internal_inc, gnu_symbol_visibility: 'hidden')
endforeach

foreach name, sources : {'correct': ['correct.c'], 'faulty': ['faulty.c', 'misread.c']}
  shared_module(name, sources, 'kernel.c', name_prefix: '', link_with: typed_kernels, dependencies: ulpian_dep,
    include_directories: internal_inc, gnu_symbol_visibility: 'hidden')
endforeach
executable('tightness', 'tightness.c', 'correct.c', 'kernel.c', link_with: typed_kernels, dependencies: ulpian_dep,
  include_directories: internal_inc)

foreach runtime, toolchain : gpu_toolchains
  objects = []
  foreach source : files('gpu.hip') + (runtime == 'emulation' ? files('../emulation/scheduler.hip') : [])
    name = '@0@_@1@'.format(runtime, fs.stem(source))
    objects += custom_target(input: source, output: name + '.o', depfile: name + '.d',
      command: toolchain['compile'] + ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
  endforeach
  custom_target(input: objects, output: f'faulty_@runtime@.so', build_by_default: true,
    command: toolchain['link'] + ['@INPUT@', '-o', '@OUTPUT@'])
endforeach
