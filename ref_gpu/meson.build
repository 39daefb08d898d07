lib_sources += files('loader.c')

gpu_sources = files('backward.hip', 'box_plan.hip', 'cluster.hip', 'dot.hip', 'engine.hip', 'forward.hip',
  'multiply.hip', 'residues.hip', 'rows_backward.hip', 'rows_forward.hip', 'rows_layout.hip', 'shallow.hip',
  'strips.hip', 'sweep.hip')
gpu_args = ['-std=c++17', '-I' + meson.project_source_root(), '-I' + meson.project_source_root() / 'include']

# For each runtime: the commands that compile a HIP file and link a module, and the flag against fused multiply-add.
gpu_toolchains = {}
nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if nvcc.found()
  targets = []
  foreach target : get_option('nvidia_targets')
    # 90a runs on the same GPUs as 90, and lets a block's warps share their registers unequally.
    targets += '-gencode=arch=compute_@0@,code=sm_@0@'.format(target == '90' ? '90a' : target)
  endforeach
  targets += '-gencode=arch=compute_@0@,code=compute_@0@'.format(get_option('nvidia_targets')[-1])
  gpu_toolchains += {'cuda': {
    'compile': [nvcc, '-x', 'cu', '-O3', '-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wno-unknown-pragmas'] + targets
               + gpu_args + (get_option('werror') ? ['-Werror=all-warnings'] : []),
    'link': [nvcc, '-shared', '-Xlinker=--exclude-libs=ALL'] + targets,
    'unfused': ['--fmad=false']}}
endif
hipcc = find_program('hipcc', '/opt/rocm/bin/hipcc', required: get_option('hip'))
if hipcc.found()
  # The formulas join conditions with & and | on purpose, and an unroll pragma is only a hint.
  tolerated = ['-Wno-bitwise-instead-of-logical', '-Wno-bitwise-conditional-parentheses', '-Wno-pass-failed']
  command = [find_program('env'), 'HIP_PLATFORM=amd', hipcc, '-fPIC']
  foreach target : get_option('amd_targets')
    command += '--offload-arch=' + target
  endforeach
  gpu_toolchains += {'hip': {
    'compile': command + ['-x', 'hip', '-O3', '-fvisibility=hidden', '-Wall'] + tolerated + gpu_args
               + (get_option('werror') ? ['-Werror'] : []),
    'link': command + ['-shared'],
    'unfused': ['-ffp-contract=off']}}
endif

# The tests also run the kernels on the CPU. Sanitizers cannot follow its coroutines, but can check alignment.
cxx = find_program('c++', required: false)
if cxx.found() and not get_option('tests').disabled() and get_option('b_sanitize') == 'none'
  gpu_toolchains += {'emulation': {
    'compile': [cxx, '-x', 'c++', '-O1', '-fPIC', '-Wall', '-Wno-unknown-pragmas', '-fcf-protection=none',
                '-fsanitize=alignment', '-fsanitize-undefined-trap-on-error',
                '-DUL_GPU_EMULATION="tests/emulation/runtime.h"'] + gpu_args,
    'link': [cxx, '-shared'],
    'unfused': ['-ffp-contract=off']}}
endif

gpu_modules = {}
foreach runtime, toolchain : gpu_toolchains
  emulated = runtime == 'emulation'
  objects = []
  foreach source : gpu_sources + (emulated ? files('../tests/emulation/scheduler.hip') : [])
    name = fs.stem(source)
    objects += custom_target(input: source, output: f'@runtime@_@name@.o', depfile: f'@runtime@_@name@.d',
      command: toolchain['compile'] + (name == 'sweep' ? toolchain['unfused'] : [])
               + ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
  endforeach
  gpu_modules += {runtime: custom_target(input: objects, output: runtime + '.so',
    command: toolchain['link'] + ['@INPUT@', '-o', '@OUTPUT@'],
    build_by_default: true, install: not emulated, install_dir: home_dir / 'ref_gpu')}
endforeach
