project('ulpian', 'c', version: '0.1.0', meson_version: '>=1.13.0',
  default_options: ['c_std=c23', 'warning_level=2', 'buildtype=release', 'pkgconfig.relocatable=true'])

cc = meson.get_compiler('c')
if cc.get_id() == 'gcc' and cc.version().version_compare('<16')
  error('Ulpian needs GCC 16 or later, and this is @0@. Set CC to a newer one.'.format(cc.version()))
endif
fs = import('fs')

# No fused multiply-add unless the code asks for one: every vector path must give the same bits.
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', '-Wshadow', '-Wvla', language: 'c')

m_dep = cc.find_library('m')
dl_dep = cc.find_library('dl', required: false)
threads_dep = dependency('threads')
openmp_dep = dependency('openmp')

public_inc = include_directories('include')
internal_inc = include_directories('.', 'include')

# What ulpian_home() finds. The build folder has the same layout.
home_dir = get_option('libdir') / 'ulpian-0'

lib_sources = []
lib_parts = []
lib_deps = [m_dep, dl_dep, threads_dep, openmp_dep]
subdir('core')
subdir('ref_cpu')
subdir('ref_gpu')
subdir('compare')
subdir('cases')

# A wheel cannot hold the links that a versioned library needs.
versions = get_option('wheel') ? {} : {'version': meson.project_version(), 'soversion': '0'}
libulpian = both_libraries('ulpian', lib_sources, link_whole: lib_parts, dependencies: lib_deps,
  c_args: ['-DULPIAN_VERSION="@0@"'.format(meson.project_version()),
           '-DULPIAN_INSTALLED_HOME="@0@"'.format(get_option('prefix') / home_dir)],
  include_directories: internal_inc, gnu_symbol_visibility: 'hidden',
  kwargs: versions, install: true)
ulpian_dep = declare_dependency(link_with: libulpian.get_shared_lib(), include_directories: public_inc,
  dependencies: m_dep)
meson.override_dependency('ulpian', ulpian_dep)
install_subdir('include/ulpian', install_dir: get_option('includedir'))
import('pkgconfig').generate(name: 'ulpian', description: 'Float64 references and error bounds for testing kernels',
  libraries: ['-L${libdir}', '-lulpian'], libraries_private: ['-fopenmp', '-pthread', '-ldl', '-lm'],
  variables: ['backenddir=${prefix}/' + home_dir / 'backends'])

subdir('python')
subdir('backends')
subdir('harness')
subdir('tools')

# Relative, so that an installed tree can be moved.
bin_to_lib = ''
foreach part : get_option('bindir').split('/')
  bin_to_lib += '../'
endforeach
command_place = {'install_rpath': '$ORIGIN' / bin_to_lib / get_option('libdir')}
if get_option('wheel')
  command_place = {'install_dir': home_dir, 'install_rpath': '$ORIGIN/..'}
endif
ulpian_command = executable('ulpian', 'tools/main.c', dependencies: harness_dep, link_depends: workers,
  kwargs: command_place, install: true)
meson.override_find_program('ulpian', ulpian_command)

if meson.can_run_host_binaries()
  custom_target(output: 'ulpian.1', input: ['tools/man_page.py', 'tools/ulpian.1.in'], capture: true,
    command: [find_program('python3'), '@INPUT0@', ulpian_command, '@INPUT1@'],
    install: true, install_dir: get_option('mandir') / 'man1')
endif
install_data(rename: 'ulpian', install_dir: get_option('datadir') / 'bash-completion' / 'completions',
  sources: configure_file(input: 'tools/completion.bash', output: 'completion.bash',
    configuration: {'BACKENDS': ' '.join(plugins.keys() + ['torch'])}))

check_dep = dependency('check', static: true, required: get_option('tests').disable_auto_if(meson.is_subproject()))
if check_dep.found()
  subdir('tests')
endif
