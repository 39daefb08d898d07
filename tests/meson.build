# Each suite is a file that defines test_suite(); main.c runs it.
test_main = static_library('test_main', 'main.c', include_directories: internal_inc, dependencies: [check_dep, ulpian_dep])
test_deps = [declare_dependency(link_whole: test_main, include_directories: internal_inc), check_dep, ulpian_dep]
subdir('kernels')
subdir('harness')
subdir('cases')

subdir('oracle')
foreach name : ['fill', 'gradients', 'rounding', 'validation', 'verdicts']
  test(name, executable('test_' + name, 'test_@0@.c'.format(name), dependencies: oracle_dep), timeout: 300)
endforeach
foreach name : ['gpu', 'gpu_products', 'gpu_walks']
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: oracle_dep)
  test(name, program, timeout: 300)
  if 'emulation' in gpu_modules
    test(name + ', emulated', program, depends: gpu_modules['emulation'], timeout: 300,
      env: {'ULPIAN_GPU_MODULE': gpu_modules['emulation'].full_path(), 'ULPIAN_TEST_PERCENT': '10'})
  endif
endforeach
if 'emulation' in gpu_modules
  test('selftest, emulated', executable('test_selftest', 'emulation/test_selftest.c', dependencies: [test_deps, dl_dep, threads_dep]),
    depends: gpu_modules['emulation'], env: {'ULPIAN_GPU_MODULE': gpu_modules['emulation'].full_path()}, timeout: 300)
endif
test_determinism = executable('test_determinism', 'test_determinism.c', dependencies: test_deps)
# Each vector path meets the oracle on samples of its own.
test_oracle = executable('test_oracle', 'test_oracle.c', dependencies: oracle_dep)
test_walks = executable('test_walks', 'test_walks.c', dependencies: [test_deps, worker_dep])
foreach isa, seed : {'portable': '0', 'avx2': '1', 'avx512': '2'}
  test('oracle ' + isa, test_oracle, env: {'ULPIAN_ISA': isa, 'ULPIAN_TEST_SEED': seed}, timeout: 300)
  test('walks ' + isa, test_walks, env: {'ULPIAN_ISA': isa}, timeout: 300)
  test('determinism ' + isa, test_determinism, env: {'ULPIAN_ISA': isa, 'ULPIAN_TEST_DIGESTS': digests.full_path()},
    depends: digests, timeout: 300)
endforeach
test('bricks', executable('test_bricks', 'test_bricks.c', dependencies: [oracle_dep, worker_dep]), timeout: 300)
test_interrupt = executable('test_interrupt', 'test_interrupt.c', dependencies: [test_deps, threads_dep])
test('interrupt', test_interrupt, timeout: 120)
test('interrupt, gpu', test_interrupt, env: {'ULPIAN_TEST_GPU': '1'}, timeout: 120)
if 'emulation' in gpu_modules
  test('interrupt, emulated', test_interrupt, depends: gpu_modules['emulation'], timeout: 120,
    env: {'ULPIAN_TEST_GPU': '1', 'ULPIAN_GPU_MODULE': gpu_modules['emulation'].full_path()})
endif
subdir('fuzz')
# The model is not exported, so the test has a copy of its own.
test('diagnosis', executable('test_diagnosis', 'test_diagnosis.c', model_sources, '../core/interrupt.c',
  dependencies: [test_deps, worker_dep]))
foreach name : ['judge', 'rules']
  test(name, executable('test_' + name, 'test_@0@.c'.format(name), dependencies: test_deps))
endforeach
