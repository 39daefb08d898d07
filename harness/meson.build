jansson_dep = dependency('jansson')
libxml2_dep = dependency('libxml-2.0')

# The worker links neither libxml2 nor, through it, a C++ library that could clash with a plug-in's own.
worker_lib = static_library('worker', 'arena.c', 'blocks.c', 'cgroup.c', 'inquest.c', 'measure.c', 'outcome.c',
  'selftest.c', 'stage.c', 'trial.c', 'util.c', 'watch.c',
  include_directories: internal_inc, dependencies: [ulpian_dep, files_dep], gnu_symbol_visibility: 'hidden')
worker_dep = declare_dependency(link_with: worker_lib, dependencies: [ulpian_dep, files_dep])
workers = [
  executable('worker', 'worker.c', 'worker_main.c', dependencies: [worker_dep, dl_dep],
    install: true, install_dir: home_dir / 'harness', install_rpath: '$ORIGIN/../..'),
  shared_module('worker', 'worker.c', name_prefix: '', dependencies: worker_dep, gnu_symbol_visibility: 'hidden',
    install: true, install_dir: home_dir / 'harness', install_rpath: '$ORIGIN/../..'),
]

harness_sources = files('case_words.c', 'channel.c', 'digest.c', 'expect.c', 'expect_write.c', 'groups.c', 'known.c', 'launch.c',
  'output_file.c', 'pattern.c', 'pins.c', 'progress.c', 'replay.c', 'report.c', 'report_console.c', 'report_files.c',
  'report_json.c', 'report_junit.c', 'supervisor.c')

subdir('page')
harness_sources += files('diagnosis_json.c', 'html.c', 'matters.c', 'shrink.c', '../compare/point.c')
