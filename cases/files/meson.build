# Outside libulpian, which thereby needs no JSON library. It hides the helpers that are compiled again here.
minizip_dep = dependency('minizip', required: false)
summary('.npz files (minizip)', minizip_dep.found(), section: 'Files', bool_yn: true)
files_sources = files('archive.c', 'find.c', 'given.c', 'golden.c', 'mapping.c', 'npy.c', 'npz.c', 'safetensors.c',
  'source.c', 'unused.c')
files_lib = static_library('files', files_sources, '../lines.c', '../text.c', '../../core/plain_text.c',
  '../../core/text.c', c_args: minizip_dep.found() ? '-DUL_HAS_MINIZIP' : [], include_directories: internal_inc,
  dependencies: [dependency('jansson'), minizip_dep.as_system(), m_dep], gnu_symbol_visibility: 'hidden')
files_dep = declare_dependency(link_with: files_lib, include_directories: internal_inc,
  dependencies: [dependency('jansson'), threads_dep])
