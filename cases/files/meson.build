# Outside libulpian, which thereby needs no JSON library. It hides the helpers that are compiled again here.
files_sources = files('find.c', 'given.c', 'golden.c', 'mapping.c', 'npy.c', 'safetensors.c', 'source.c')
files_lib = static_library('files', files_sources, '../lines.c', '../text.c', '../../core/text.c', '../../core/plain_text.c',
  include_directories: internal_inc, dependencies: [dependency('jansson'), m_dep], gnu_symbol_visibility: 'hidden')
files_dep = declare_dependency(link_with: files_lib, include_directories: internal_inc,
  dependencies: [dependency('jansson'), threads_dep])
