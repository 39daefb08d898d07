native_sources = []
foreach file : ['cases.c', 'interrupt.c', 'judge.c', 'memory.c', 'module.c', 'problem.c', 'serve.c']
  native_sources += '../native' / file
endforeach
shared_module('_native', native_sources, name_prefix: '', name_suffix: 'abi3.so',
  dependencies: [ulpian_dep, dl_dep, python_dep.as_system()], include_directories: internal_inc,
  gnu_symbol_visibility: 'hidden', install: true, install_dir: package_dir,
  install_rpath: get_option('wheel') ? '' : '$ORIGIN/../../..') # meson-python sets a wheel's

foreach file : ['__init__.py', '__main__.py', '_arrays.py', '_cases.py', '_debug.py', '_judge.py', '_kernel.py',
                '_native.pyi', '_problem.py', '_result.py', '_server.py', '_views.py', 'py.typed']
  fs.copyfile(file, install: true, install_dir: package_dir)
endforeach
