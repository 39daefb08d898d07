# Each backend is a plug-in, built when its library is found.

fetched_prefix = meson.project_source_root() / '.deps' / 'onednn' # where tools/setup.sh puts oneDNN
prefixes = get_option('vendor_prefixes') + [fetched_prefix]
foreach compiler : [nvcc, hipcc]
  prefixes += compiler.found() ? [fs.parent(fs.parent(compiler.full_path()))] : []
endforeach
prefixes += ['/usr/local/cuda', '/opt/rocm']

# `symbols` tell a version that is recent enough. A library is looked for only if the one that it `needs` is found.
vendor_libraries = {
  'dnnl': {'header': 'oneapi/dnnl/dnnl.h', 'symbols': 'dnnl_layer_normalization_forward_primitive_desc_create_v2'},
  'cudart': {'header': 'cuda_runtime_api.h', 'symbols': 'cudaSetDevice', 'compiler': nvcc},
  'cublas': {'header': 'cublas_v2.h', 'symbols': 'cublasGemmStridedBatchedEx_64', 'needs': 'cudart'},
  'cudnn': {'header': 'cudnn.h', 'symbols': 'cudnnGetLastErrorString', 'needs': 'cudart'},
  'cutensor': {'header': 'cutensor.h', 'symbols': 'cutensorCreateContraction', 'needs': 'cudart'},
  'amdhip64': {'header': 'hip/hip_runtime_api.h', 'symbols': 'hipSetDevice', 'compiler': hipcc,
               'args': ['-DUL_AMD', '-D__HIP_PLATFORM_AMD__']},
  'hipblas': {'header': 'hipblas/hipblas.h', 'symbols': 'hipblasGemmStridedBatchedEx_64', 'needs': 'amdhip64'},
  'MIOpen': {'header': 'miopen/miopen.h', 'symbols': 'miopenT5LayerNormForward', 'needs': 'amdhip64',
             'through': 'backends/calls/miopen_in_c.h'},
  'hiptensor': {'header': 'hiptensor/hiptensor.h', 'symbols': 'hiptensorCreateContraction', 'needs': 'amdhip64'},
  'hipdnn_backend': {'header': 'hipdnn_backend.h', 'folder': 'include/hipdnn/backend', 'needs': 'amdhip64',
                     'symbols': 'HIPDNN_ATTR_OPERATION_LAYERNORM_BACKWARD_DY_EXT HIPDNN_ATTR_TENSOR_BYTE_ALIGNMENT',
                     'through': 'backends/graph/hipdnn_in_c.h'},
}

vendor = {}
nothing = {'deps': [], 'args': [], 'rpath': []}
foreach name, wanted : vendor_libraries
  if 'compiler' in wanted and not wanted['compiler'].found()
    continue
  elif 'needs' in wanted and wanted['needs'] not in vendor
    continue
  endif
  base = vendor.get(wanted.get('needs', ''), nothing)
  args = base['args'] + wanted.get('args', [])
  lib_dirs = []
  foreach prefix : prefixes
    include_dir = prefix / wanted.get('folder', 'include')
    # The compiler knows the system's own folders.
    if fs.is_file(include_dir / wanted['header'])
      args += include_dir == '/usr/include' ? [] : ['-isystem' + include_dir]
      lib_dirs = prefix == '/usr' ? [] : [prefix / 'lib', prefix / 'lib64']
      break
    endif
  endforeach
  library = cc.find_library(name, dirs: lib_dirs, required: false)
  usable = library.found()
  foreach symbol : wanted['symbols'].split()
    usable = usable and cc.has_header_symbol(wanted.get('through', wanted['header']), symbol, args: args,
                                             include_directories: internal_inc)
  endforeach
  if not usable
    continue
  endif
  # An installed tree must outlive the checkout, so it takes a copy of a library that was fetched into it.
  if fetched_prefix / 'lib' in lib_dirs
    foreach file : ['libdnnl.so.3', 'libstdc++.so.6']
      source = run_command('realpath', lib_dirs[0] / file, check: true).stdout().strip()
      if get_option('wheel')
        # meson-python edits the search path of a library in place, so it must not get the original.
        fs.copyfile(source, file, install: true, install_dir: home_dir / 'vendor')
      else
        install_data(source, rename: file, install_dir: home_dir / 'vendor')
      endif
    endforeach
    lib_dirs = ['$ORIGIN/../vendor']
  endif
  vendor += {name: {'deps': base['deps'] + [library], 'args': args, 'rpath': base['rpath'] + lib_dirs}}
endforeach

blas = dependency('openblas', 'cblas', required: false)
if blas.found()
  vendor += {'cblas': {'deps': [blas], 'args': blas.name() == 'openblas' ? ['-DUL_OPENBLAS'] : [], 'rpath': []}}
endif
vendor += {'nothing': nothing}
vendor += nvcc.found() or hipcc.found() ? {'a GPU reference': nothing} : {}

adapter_lib = static_library('adapter', 'adapter.c', 'gemm.c', include_directories: internal_inc,
  gnu_symbol_visibility: 'hidden')

graph_sources = ['graph/graph.c', 'graph/plugin.c']
calls_sources = ['calls/batchnorm.c', 'calls/plugin.c']
backends = {
  'example': ['nothing', 'example.c'],
  'ref-gpu': ['a GPU reference', 'ref_gpu.c'],
  'cblas': ['cblas', 'cblas.c'],
  'onednn': ['dnnl', ['onednn/matmul.c', 'onednn/norm.c', 'onednn/primitive.c']],
  'cublas': ['cublas', 'gpu_blas.c'],
  'hipblas': ['hipblas', 'gpu_blas.c'],
  'cutensor': ['cutensor', 'gpu_tensor.c'],
  'hiptensor': ['hiptensor', 'gpu_tensor.c'],
  'cudnn': ['cudnn', graph_sources + ['graph/cudnn.c']],
  'hipdnn': ['hipdnn_backend', graph_sources + ['graph/hipdnn.c']],
  'cudnn-legacy': ['cudnn', calls_sources],
  'miopen': ['MIOpen', calls_sources + ['calls/miopen_layernorm.c']],
}

# A missing symbol is an error now, not when the plug-in is loaded. A sanitizer's come from the program.
plugin_link_args = get_option('b_sanitize') == 'none' ? ['-Wl,--no-undefined'] : []

plugins = {}
foreach name, recipe : backends
  summary(name, recipe[0] in vendor, section: 'Backends', bool_yn: true)
  if recipe[0] in vendor
    library = vendor[recipe[0]]
    plugins += {name: shared_module(name, recipe[1], name_prefix: '', c_args: library['args'],
      dependencies: [ulpian_dep] + library['deps'], link_with: adapter_lib, link_args: plugin_link_args,
      include_directories: internal_inc, gnu_symbol_visibility: 'hidden',
      install: true, install_dir: home_dir / 'backends', install_rpath: ':'.join(['$ORIGIN/../..'] + library['rpath']))}
  endif
endforeach

data_files = ['hints.json']
foreach name : plugins.keys() + (python_dep.found() ? ['torch'] : [])
  data_files += fs.is_file('expect' / name + '.expect') ? ['expect' / name + '.expect'] : []
endforeach
foreach file : data_files
  fs.copyfile(file, install: true, install_dir: home_dir / 'backends')
endforeach

if python_dep.found()
  foreach source, name : {'worker.py': '_worker.py', 'pytorch.py': 'torch.py'}
    fs.copyfile('python' / source, name, install: true, install_dir: home_dir / 'backends')
  endforeach
endif
