command_sources = files(
  'backends.c',
  'bench.c',
  'check.c',
  'debug.c',
  'footprint.c',
  'import.c',
  'list.c',
  'merge.c',
  'operands.c',
  'options.c',
  'outputs.c',
  'process.c',
  'ref.c',
  'run.c',
  'selection.c',
  'selftest.c',
  'shared_options.c',
)

# An archive, so that tests take only the parts that they call.
harness_lib = static_library('harness', harness_sources, command_sources, include_directories: internal_inc,
  dependencies: [worker_dep, jansson_dep, libxml2_dep], gnu_symbol_visibility: 'hidden')
harness_dep = declare_dependency(link_with: harness_lib, include_directories: internal_inc,
  dependencies: [worker_dep, jansson_dep, libxml2_dep])

foreach device, memory : {'cpu': 'ULPIAN_HOST_MEMORY', 'gpu': 'ULPIAN_GPU_MEMORY'}
  shared_module('own_time_' + device, 'own_time.c', c_args: '-DMEMORY=' + memory, name_prefix: '', dependencies: ulpian_dep)
endforeach
