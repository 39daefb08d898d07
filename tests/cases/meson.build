test('case line', executable('line', 'line.c', dependencies: test_deps))
test('case data', executable('data', 'data.c', 'instance.c', dependencies: test_deps))
test('MIOpenDriver', executable('miopen', 'miopen.c', dependencies: test_deps))
test('spoiled outputs', executable('spoil', 'spoil.c', 'instance.c', dependencies: test_deps), timeout: 300,
  env: get_option('b_sanitize') == 'none' ? {} : {'ULPIAN_TEST_PERCENT': '10'})
