lib_sources += files('loader.c')

gpu_sources = files('backward.hip', 'box_plan.hip', 'cluster.hip', 'dot.hip', 'engine.hip', 'forward.hip',
  'multiply.hip', 'residues.hip', 'rows_backward.hip', 'rows_forward.hip', 'rows_layout.hip', 'shallow.hip',
  'strips.hip', 'sweep.hip', 'targets.hip')
# C++20 is the newest that nvcc takes.
gpu_args = ['-std=c++20', '-I' + meson.project_source_root(), '-I' + meson.project_source_root() / 'include']

compilers = {
  'cuda': find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda')),
  'hip': find_program('hipcc', '/opt/rocm/bin/hipcc', required: get_option('hip'))}

# For each runtime, targets.py gives how it chose, the targets, and the compiler's flags for them.
gpu_targets = {}
any_gpu_present = false
foreach runtime, option : {'cuda': 'nvidia_targets', 'hip': 'amd_targets'}
  if compilers[runtime].found()
    chosen = run_command(find_program('python3'), files('targets.py'), runtime, compilers[runtime].full_path(),
      get_option(option), check: false)
    if chosen.returncode() == 0
      lines = chosen.stdout().split('\n')
      gpu_targets += {runtime: {'how': lines[0], 'names': lines[1].split(), 'flags': lines[2].split()}}
      any_gpu_present = any_gpu_present or lines[0] == 'present'
    elif get_option(runtime).enabled()
      error(chosen.stderr())
    else
      warning(chosen.stderr())
    endif
  endif
endforeach

foreach runtime : ['cuda', 'hip']
  # Beside one vendor's GPU, the long build for all of the other's is made only on request.
  if runtime not in gpu_targets or (any_gpu_present and gpu_targets[runtime]['how'] == 'portable'
                                    and get_option(runtime).auto())
    compilers += {runtime: find_program('', required: false)}
    summary(runtime, 'not built', section: 'GPU targets')
  else
    summary(runtime, '@0@ (@1@)'.format(' '.join(gpu_targets[runtime]['names']), gpu_targets[runtime]['how']),
      section: 'GPU targets')
  endif
endforeach
nvcc = compilers['cuda']
hipcc = compilers['hip']

# For each runtime: the commands that compile a HIP file and link a module, and the flag against fused multiply-add.
gpu_toolchains = {}
if nvcc.found()
  targets = gpu_targets['cuda']['flags']
  gpu_toolchains += {'cuda': {
    'compile': [nvcc, '-x', 'cu', '-O3', '-Xcompiler=-fPIC,-fvisibility=hidden,-Wall,-Wno-unknown-pragmas'] + targets
               + ['--threads=2'] + gpu_args + (get_option('werror') ? ['-Werror=all-warnings'] : []),
    'link': [nvcc, '-shared', '-Xlinker=--exclude-libs=ALL'] + targets,
    'unfused': ['--fmad=false']}}
endif
if hipcc.found()
  # The formulas join conditions with & and | on purpose, and an unroll pragma is only a hint.
  tolerated = ['-Wno-bitwise-instead-of-logical', '-Wno-bitwise-conditional-parentheses', '-Wno-pass-failed']
  command = [find_program('env'), 'HIP_PLATFORM=amd', hipcc, '-fPIC'] + gpu_targets['hip']['flags']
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
  # Slashes part the names, as nvcc would split a definition at its commas.
  own_flags = {'sweep': toolchain['unfused'],
               'targets': emulated ? [] : ['-DUL_GPU_TARGETS=' + '/'.join(gpu_targets[runtime]['names'])]}
  objects = []
  foreach source : gpu_sources + (emulated ? files('../tests/emulation/scheduler.hip') : [])
    name = fs.stem(source)
    objects += custom_target(input: source, output: f'@runtime@_@name@.o', depfile: f'@runtime@_@name@.d',
      command: toolchain['compile'] + own_flags.get(name, [])
               + ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
  endforeach
  gpu_modules += {runtime: custom_target(input: objects, output: runtime + '.so',
    command: toolchain['link'] + ['@INPUT@', '-o', '@OUTPUT@'],
    build_by_default: true, install: not emulated, install_dir: home_dir / 'ref_gpu')}
endforeach
