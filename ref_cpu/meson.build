lib_sources += files('cpu.c', 'shuffle.c', 'walk.c')

isas = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c']
  isas += {'avx2': avx2,
           'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl', '-mprefer-vector-width=512']}
endif

# Each part's sources, and flags of its own. Left to itself, GCC reshapes the conditions in the statistics until it
# cannot vectorise them.
parts = {
  'tiles': [['backward.c', 'box.c', 'brick.c', 'dot.c', 'fill.c', 'forward.c', 'kernels.c', 'multiply.c', 'plane.c',
             'reduce.c', 'rules.c', 'slabs.c', 'sweep.c', 'tile.c'], []],
  'fused': [['block.c'], ['-ffp-contract=fast']],
  'selects': [['statistics.c'], cc.get_supported_arguments('-fno-tree-pre', '-fno-thread-jumps')],
}

# Neither math flag changes a value. They let the compiler turn the formulas' conditions into vector selects.
foreach isa, flags : isas
  foreach name, part : parts
    lib_parts += static_library('_'.join(name, isa), part[0],
      c_args: flags + ['-DUL_ISA=' + isa, '-fno-math-errno', '-fno-trapping-math'] + part[1],
      dependencies: openmp_dep, include_directories: internal_inc, gnu_symbol_visibility: 'hidden', pic: true)
  endforeach
endforeach
