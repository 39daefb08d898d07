shared_module('unruly', 'unruly.c', name_prefix: '', c_args: '-DMEMORY=ULPIAN_HOST_MEMORY', dependencies: ulpian_dep)
# It touches its tensors from the host, so it suits only an emulated GPU.
shared_module('unruly_gpu', 'unruly.c', name_prefix: '', c_args: '-DMEMORY=ULPIAN_GPU_MEMORY', dependencies: ulpian_dep)
shared_module('spoiler', 'spoiler.c', name_prefix: '', dependencies: [ulpian_dep, dl_dep])
shared_module('cut_short', 'cut_short.c', name_prefix: '', dependencies: dl_dep)

test('cgroup', executable('test_cgroup', 'test_cgroup.c', dependencies: [test_deps, worker_dep],
  c_args: '-DCGROUPS="@0@"'.format(meson.current_source_dir() / 'cgroups')))
